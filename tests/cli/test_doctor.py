"""Every address here is a server that the test has started."""

import json
import os
import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from fastapi_zeebe._cli.doctor import examine
from tests.conformance.serving import serve_embedded
from tests.contract.support import app_of

SECRET = "hunter2"


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def gateway(version="8.9.1", token=None, tenants=("<default>",)):
    def answer(path, authorization, body):
        if path == "/token":
            return (200, {"access_token": "t"}) if f"client_secret={SECRET}" in body else (401, {})
        if token and authorization != token:
            return 401, {"title": "Unauthorized"}
        if path == "/v2/topology":
            return 200, {"gatewayVersion": version}
        if path == "/v2/jobs/activation":
            return (200, {"jobs": []}) if json.loads(body)["tenantIds"][0] in tenants else (401, {})
        return 404, "<html>"

    return answer


@contextmanager
def serving(answer, tls=None):
    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
            status, content = answer(self.path, self.headers.get("authorization"), body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())

        do_GET = do_POST = respond

        def log_message(self, *arguments): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *arguments: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def failures(address, handlers=None, **settings):
    results = examine(app_of(handlers or {}, rest_address=address, **settings), None)
    assert SECRET not in "".join(map(str, results))
    return [(each.check, f"{each.detail} | {each.fix}") for each in results if each.status == "FAIL"]


def assert_fails(found, check, words):
    assert [name for name, _ in found] == [check], found
    assert words in found[0][1]


def test_all_is_well_with_a_file_of_settings(cli, tmp_path):
    with serve_embedded(multi_tenancy=True) as address:
        (tmp_path / "cluster.env").write_text(f"export ZEEBE_REST_ADDRESS='{address}'\r\n", encoding="utf-8-sig")
        done = cli("doctor", "--env-file", "cluster.env", ZEEBE_TENANTS="one,two")
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        ["ok", check] for check in ("address", "tls", "credentials", "version", "tenants", "tenants")
    ]


def test_a_port_where_nothing_listens(cli):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        done = cli("doctor", "--json", ZEEBE_REST_ADDRESS=f"http://127.0.0.1:{silent.getsockname()[1]}")
    (result,) = json.loads(done.stdout)
    assert (done.returncode, result["check"], result["status"]) == (1, "address", "FAIL")
    assert "Connection refused" in result["detail"]


def test_a_bad_setting():
    assert_fails(failures("ftp://127.0.0.1"), "settings", "http://")


def test_something_else_answers():
    with serving(gateway()) as address:
        assert_fails(failures(f"{address}/operate"), "address", "ZEEBE_REST_ADDRESS")
    with serving(lambda *request: (200, "<html>")) as address:
        assert_fails(failures(address), "address", "no engine answers")
    with serving(lambda *request: (503, {"title": "UNAVAILABLE"})) as address:
        assert_fails(failures(address), "address", "the cluster's health")


def test_tls(tmp_path):
    authority, ca_path = trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_path)

    def context(name, verify_mode=ssl.CERT_NONE):
        made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(made)
        authority.configure_trust(made)
        made.verify_mode = verify_mode
        return made

    with serving(gateway(), context("127.0.0.1")) as address:
        assert failures(address, ca_path=ca_path) == []
        assert_fails(failures(address), "tls", "ZEEBE_CA_PATH")
        assert_fails(failures(address.replace("https", "http")), "address", "use https://")
    with serving(gateway(), context("other.invalid")) as address:
        assert_fails(failures(address, ca_path=ca_path), "tls", "a host name that the certificate lists")
    with serving(gateway(), context("127.0.0.1", verify_mode=ssl.CERT_REQUIRED)) as address:
        assert_fails(failures(address, ca_path=ca_path), "tls", "ZEEBE_MTLS_CERT_PATH")
    with serving(gateway()) as address:
        assert_fails(failures(address.replace("http", "https"), request_timeout=1), "tls", "speak")


def test_credentials():
    with serving(gateway(token="Bearer t")) as address, serving(gateway(token="Bearer another")) as other:
        oauth = {"client_id": "me", "client_secret": SECRET, "oauth_url": f"{address}/token"}
        basic = {"basic_auth_username": "me", "basic_auth_password": SECRET}
        assert failures(address, **oauth) == []
        assert_fails(failures(address), "credentials", "set CAMUNDA_CLIENT_ID")
        assert_fails(failures(address, **basic), "credentials", "CAMUNDA_BASIC_AUTH_USERNAME")
        assert_fails(failures(address, **oauth | {"client_secret": "old"}), "credentials", "CAMUNDA_CLIENT_SECRET")
        assert_fails(failures(other, **oauth), "credentials", "a token was issued")
    with serving(gateway()) as address:
        assert_fails(failures(address, **oauth | {"oauth_url": f"{address}/x"}), "credentials", "CAMUNDA_OAUTH_URL")


def test_a_proxy_is_tried_in_the_engines_place(monkeypatch):
    with serving(gateway()) as address, socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://me:{SECRET}@127.0.0.1:{silent.getsockname()[1]}")
        assert_fails(failures(address), "address", "the proxy 127.0.0.1")


def test_version():
    with serving(gateway("8.6.3")) as address:
        assert_fails(failures(address), "version", "8.8 or later")
    with serving(gateway("8.9.0")) as address:
        assert_fails(failures(address, fencing=True), "version", "fencing")


def test_camunda_7():
    answers = {
        "/engine-rest/version": (200, {"version": "7.24.0"}),
        "/engine-rest/external-task/fetchAndLock": (200, []),
    }
    with serving(lambda path, *_: answers.get(path, (404, "<html>"))) as address:
        assert failures(f"{address}/engine-rest", api="camunda7") == []
        assert_fails(failures(f"{address}/engine-rest"), "address", "ZEEBE_API=camunda7")


def test_tenants(monkeypatch):
    handlers = {"a": (lambda: None, {"tenants": ["one", "two"]})}
    with serving(gateway(tenants=("<default>", "one"))) as address:
        assert_fails(failures(address, handlers), "tenants", "two: ")
        monkeypatch.setenv("ZEEBE_JOBS__A__TENANTS", "one")
        assert failures(address, handlers) == []
    with serve_embedded() as address:
        assert_fails(failures(address, tenant_id="one"), "tenants", "turn on multi-tenancy")


def test_a_tenant_that_is_never_used_is_not_tried():
    with serving(gateway(tenants=("one",))) as address:
        assert failures(address, tenants=["one"]) == []
