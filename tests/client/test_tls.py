"""A private CA and mutual TLS, with real certificates."""

import asyncio
import ssl
import traceback
from datetime import UTC, datetime

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from fastapi_zeebe import ConfigurationError, EngineUnavailable, Incident, Zeebe, ZeebeClient
from tests.client.sites import Guarded, Issuer, Proxy, listening
from tests.support.running import app_with, running, until

pytestmark = pytest.mark.anyio

CA, OTHER_CA = trustme.CA(), trustme.CA()
OURS, STRANGER = CA.issue_cert("worker.test"), OTHER_CA.issue_cert("worker.test")
PASSPHRASE = "passphrase-MARKER"


def text(blob):
    return blob.bytes().decode()


def inline(identity):
    return {"mtls_cert": text(identity.cert_chain_pems[0]), "mtls_key": text(identity.private_key_pem)}


def encrypted(identity, form=serialization.PrivateFormat.PKCS8):
    key = serialization.load_pem_private_key(identity.private_key_pem.bytes(), None)
    lock = serialization.BestAvailableEncryption(PASSPHRASE.encode())
    return key.private_bytes(serialization.Encoding.PEM, form, lock).decode()


def server(certificate=None, *, mutual=False, newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.maximum_version = newest
    (certificate or CA.issue_cert("127.0.0.1")).configure_cert(context)
    if mutual:
        context.verify_mode = ssl.CERT_REQUIRED
        CA.configure_trust(context)
    return context


@pytest.fixture
def saved(tmp_path):
    def save(content, **options):
        (path := tmp_path / f"{len(list(tmp_path.iterdir()))}.pem").write_text(content, **options)
        return path

    return save


@pytest.fixture
def trusting(transport, saved):
    return {"transport": transport, "ca_path": saved(text(CA.cert_pem))}


async def reaches(site, **settings):
    async with ZeebeClient(rest_address=site.address, **settings) as client:
        return (await client.topology()).gateway_version == site.gateway.version


async def refusal(site, **settings):
    with pytest.raises(ConfigurationError) as caught:
        async with running(app_with(Zeebe(**{"rest_address": site.address, "startup_timeout": 30} | settings))):
            pass
    printed = "".join(traceback.format_exception(caught.value))
    assert "MARKER" not in printed
    assert "BEGIN" not in printed
    assert not site.requests
    return str(caught.value)


async def test_a_private_ca_serves_the_engine_and_the_token_endpoint(trusting):
    async with Issuer().serving(server()) as issuer, Guarded(issuer.admits).serving(server()) as site:
        assert await reaches(site, **trusting, **issuer.settings)


async def test_the_systems_authorities_are_trusted_beside_it(trusting, saved, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(saved(text(OTHER_CA.cert_pem))))
    public = server(OTHER_CA.issue_cert("127.0.0.1"))
    async with Issuer().serving(public) as issuer, Guarded(issuer.admits).serving(server()) as site:
        assert await reaches(site, **trusting, **issuer.settings)


async def test_files_as_they_are_really_saved(transport, saved):
    windows = {"encoding": "utf-8-sig", "newline": "\r\n"}
    bundle = saved(f"{text(OTHER_CA.cert_pem)}\n# Főtanúsítvány\n{text(CA.cert_pem)}", **windows)
    identity = {f"{name}_path": saved(value, **windows) for name, value in inline(OURS).items()}
    async with Guarded().serving(server(mutual=True)) as site:
        assert await reaches(site, transport=transport, ca_path=bundle, **identity)


@pytest.mark.parametrize("form", ["inline", "one line", "files", "one file"])
async def test_mutual_tls(transport, saved, form):
    settings = inline(OURS) | {"mtls_ca": text(CA.cert_pem)}
    if form == "one line":
        settings = {name: value.replace("\n", "\\n") for name, value in settings.items()}
    elif form == "files":
        settings |= {f"{name}_path": saved(settings.pop(name)) for name in inline(OURS)}
    elif form == "one file":
        settings["mtls_cert_path"] = saved(settings.pop("mtls_key") + settings.pop("mtls_cert"))
    async with Guarded().serving(server(mutual=True)) as site:
        assert await reaches(site, transport=transport, **settings)


@pytest.mark.parametrize("form", [serialization.PrivateFormat.PKCS8, serialization.PrivateFormat.TraditionalOpenSSL])
async def test_an_encrypted_key(trusting, form):
    settings = trusting | inline(OURS) | {"mtls_key": encrypted(OURS, form)}
    async with Guarded().serving(server(mutual=True)) as site:
        for wrong in (None, "wrong-MARKER"):
            assert "mtls_key_passphrase" in await refusal(site, **settings, mtls_key_passphrase=wrong)
        assert await reaches(site, **settings, mtls_key_passphrase=PASSPHRASE)


@pytest.mark.parametrize(
    "certificate",
    [
        OTHER_CA.issue_cert("127.0.0.1"),
        CA.issue_cert("another.test"),
        CA.issue_cert("127.0.0.1", not_after=datetime(2020, 1, 1, tzinfo=UTC)),
    ],
    ids=["unknown authority", "another name", "expired"],
)
async def test_a_bad_server_certificate_fails_start_up(trusting, certificate):
    async with Guarded().serving(server(certificate)) as site:
        message = await refusal(site, **trusting)
    assert "TLS was refused" in message
    assert "ca_path" in message


async def test_no_secret_goes_to_a_token_endpoint_that_is_not_trusted(trusting):
    async with Issuer().serving(server(OTHER_CA.issue_cert("127.0.0.1"))) as issuer, Guarded().serving() as site:
        assert "oauth_url: TLS was refused" in await refusal(site, **trusting, **issuer.settings)
    assert not issuer.requests


@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])
@pytest.mark.parametrize("identity", [{}, inline(STRANGER)], ids=["none", "a stranger's"])
async def test_a_refused_client_certificate_fails_start_up(trusting, identity, newest):
    async with Guarded().serving(server(mutual=True, newest=newest)) as site:
        message = await refusal(site, **trusting, **identity)
    assert "TLS was refused" in message
    assert "mtls_cert_path" in message


async def test_https_to_a_plain_port_fails_start_up(trusting):
    async def plain(reader, writer):
        await reader.read(65536)
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    async with listening(plain) as port:
        assert "TLS was refused" in await refusal(Guarded(), **trusting, rest_address=f"https://127.0.0.1:{port}")


async def test_a_handshake_that_is_cut_is_an_outage(trusting):
    async with listening(lambda reader, writer: reader.read(65536)) as port:
        zeebe = Zeebe(rest_address=f"https://127.0.0.1:{port}", startup_timeout=0.2, **trusting)
        async with running(app_with(zeebe)):
            with pytest.raises(EngineUnavailable, match="no connection"):
                await zeebe.client.start_process("order")


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_bad_file_fails_start_up_by_name(transport, saved, tmp_path, scheme):
    key = inline(OURS)["mtls_key"]
    cases = [
        ({"ca_path": tmp_path / "absent"}, "ca_path cannot be read"),
        ({"ca_path": saved("")}, "ca_path names an empty file"),
        ({"ca_path": saved("MARKER")}, "ca_path holds no PEM certificate"),
        ({"mtls_ca": key}, "mtls_ca holds no PEM certificate"),
        ({"mtls_key_path": key}, "mtls_key_path cannot be read"),
        ({"mtls_key": key}, "mtls_cert_path with mtls_key is not"),
        ({"mtls_cert": inline(OURS)["mtls_cert"]}, "mtls_cert with mtls_key_path is not"),
        (inline(STRANGER) | {"mtls_key": key}, "mtls_cert with mtls_key is not"),
    ]
    async with Guarded().serving() as site:
        for settings, named in cases:
            address = f"{scheme}://127.0.0.1:{site.port}"
            assert named in await refusal(site, rest_address=address, transport=transport, **settings)


async def test_an_ssl_context_of_the_users_own(transport):
    CA.configure_trust(context := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    async with Guarded().serving(server()) as site:
        assert "one or the other" in await refusal(site, ssl_context=context, **inline(OURS))
        assert await reaches(site, ssl_context=context, transport=transport)


async def test_mutual_tls_through_a_proxy(trusting, monkeypatch):
    async with Guarded().serving(server(mutual=True)) as site, listening(proxy := Proxy(site)) as port:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{port}")
        assert await reaches(site, **trusting, **inline(OURS))
    assert [head.split()[:2] for head in proxy.heads] == [["CONNECT", f"127.0.0.1:{site.port}"]]


async def test_a_failure_whose_connection_comes_late_is_not_sent_after_the_lease(trusting, monkeypatch):
    stalled, released = asyncio.Event(), asyncio.Event()

    async def slow(reader, writer):
        if stalled.is_set():
            await released.wait()
        await proxy(reader, writer)

    class OneCallEach(Guarded):
        async def respond(self, request):
            return *(await super().respond(request))[:2], {"connection": "close"}

    async with OneCallEach().serving(server()) as site, listening(slow) as port:
        proxy = Proxy(site)
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{port}")
        zeebe = Zeebe(rest_address=site.address, poll_wait=0.1, **trusting)

        @zeebe.job("work", lease=1)
        async def work():
            if not stalled.is_set():
                stalled.set()
                raise Incident("too late")

        async with running(app_with(zeebe)):
            job = site.engine.create_job("work")
            await until(lambda: stalled.is_set() and job.state == "ACTIVATABLE")
            await asyncio.sleep(0.2)
            released.set()
            await until(lambda: job.state in ("COMPLETED", "FAILED"))
    assert not [each for each in site.requests if each.target.endswith("failure")]
