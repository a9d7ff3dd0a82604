"""Credentials, over real sockets."""

import asyncio
import base64
import logging
import time
import traceback

import pytest
import respx

from fastapi_zeebe import ConfigurationError, EngineUnavailable, Unauthorized, Zeebe, ZeebeClient
from tests.client.engines import WORK
from tests.client.sites import SECRET, Guarded, Issuer, closed_port
from tests.support.running import app_with, running, until

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def _no_secret_is_logged(caplog):
    caplog.set_level(logging.DEBUG)
    yield
    assert "MARKER" not in "".join(map(logging.Formatter().format, caplog.get_records("call")))


@pytest.fixture
async def issuer():
    async with Issuer().serving() as issuer:
        yield issuer


@pytest.fixture
async def site(issuer):
    async with Guarded(issuer.admits).serving() as site:
        yield site


@pytest.fixture
def plain(site, transport):
    return {"rest_address": site.address, "transport": transport, "poll_wait": 0.1}


@pytest.fixture
def oauth(plain, issuer):
    return plain | issuer.settings


async def refusal_at_start_up(**settings):
    with pytest.raises(ConfigurationError) as caught:
        async with running(app_with(Zeebe(**settings))):
            pass
    assert "MARKER" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


async def together(client, count=50):
    return await asyncio.gather(*(client.topology() for _ in range(count)), return_exceptions=True)


def all_answered(results):
    return not any(isinstance(each, BaseException) for each in results)


@pytest.mark.parametrize(
    ("environment", "form"),
    [
        ({}, {"audience": "zeebe.camunda.io"}),
        ({"CAMUNDA_TOKEN_AUDIENCE": "orchestration-api"}, {"audience": "orchestration-api"}),
        (
            {"CAMUNDA_TOKEN_AUDIENCE": "app", "CAMUNDA_OAUTH_SCOPE": "api://app/.default"},
            {"audience": "app", "scope": "api://app/.default"},
        ),
        ({"CAMUNDA_TOKEN_RESOURCE": "api://app"}, {"audience": "zeebe.camunda.io", "resource": "api://app"}),
    ],
    ids=["saas", "keycloak", "entra", "entra-v1"],
)
async def test_the_token_request(plain, issuer, monkeypatch, environment, form):
    credentials = {"CAMUNDA_CLIENT_ID": "worker", "CAMUNDA_CLIENT_SECRET": SECRET, "CAMUNDA_OAUTH_URL": issuer.address}
    for name, value in (credentials | environment).items():
        monkeypatch.setenv(name, value)
    issuer.lifetime = "3599" if "resource" in form else 300  # Entra's first version gives a string.
    async with ZeebeClient(**plain) as client:
        assert all_answered(await together(client, 3) + await together(client, 3))
    assert issuer.forms == [{"grant_type": "client_credentials", "client_id": "worker", "client_secret": SECRET} | form]
    assert issuer.requests[0].headers["content-type"] == "application/x-www-form-urlencoded"


async def test_saas_needs_no_oauth_url():
    address = "https://bru-2.api.camunda.io/cluster"
    with respx.mock() as mock:
        mock.post("https://login.cloud.camunda.io/oauth/token").respond(json={"access_token": "t"})
        mock.get(f"{address}/v2/topology", headers={"authorization": "Bearer t"}).respond(
            json={"gatewayVersion": "8.9"}
        )
        async with ZeebeClient(rest_address=address, client_id="worker", client_secret=SECRET) as client:
            assert (await client.topology()).gateway_version == "8.9"


async def test_another_clusters_secret_is_not_sent_to_camunda():
    with respx.mock():
        refusal = await refusal_at_start_up(rest_address="http://gateway.test", client_id="a", client_secret=SECRET)
    assert "needs oauth_url" in refusal


async def test_a_worker_outlives_tokens_of_two_seconds(oauth, issuer, site):
    issuer.lifetime = 2
    zeebe, runs = Zeebe(**oauth), []

    @zeebe.job("work")
    async def work():
        runs.append(1)

    async with running(app_with(zeebe)):
        await zeebe.client.deploy({"order.bpmn": WORK})
        while len(issuer.requests) < 4:
            await zeebe.client.start_process_and_wait("order")
            await asyncio.sleep(0.05)
    assert len(runs) == len(site.engine.instances)
    assert issuer.requests[3].at - issuer.requests[0].at > 2.5


async def test_fifty_calls_meet_an_expired_token_and_one_request_goes_out(oauth, issuer, site):
    issuer.lifetime = 0.3
    async with ZeebeClient(**oauth) as client:
        await client.topology()
        issuer.lifetime = 300
        refusals = site.refusals
        await until(lambda: time.monotonic() > max(issuer.tokens.values()))
        before = len(issuer.requests)
        assert all_answered(await together(client))
    assert (len(issuer.requests), site.refusals) == (before + 1, refusals)


async def test_fifty_calls_meet_a_revoked_token_and_one_request_goes_out(oauth, issuer):
    async with ZeebeClient(**oauth) as client:
        await client.topology()
        for requests in (2, 3):
            issuer.tokens.clear()
            assert all_answered(await together(client))
            assert len(issuer.requests) == requests


async def test_a_start_that_meets_a_revoked_token_is_applied_once(oauth, issuer, site):
    async with ZeebeClient(**oauth) as client:
        await client.deploy({"order.bpmn": WORK})
        issuer.tokens.clear()
        await client.start_process("order")
    assert (site.refusals, len(site.engine.instances)) == (1, 1)


async def test_a_401_that_no_token_cures_costs_one_token(oauth, issuer, site):
    site.admits = lambda headers: False
    async with ZeebeClient(**oauth) as client:
        for _ in range(5):
            with pytest.raises(Unauthorized, match=r"Bearer \*\*\*"):
                await client.topology()
    assert len(issuer.requests) == 2


async def test_a_working_token_is_kept_while_no_other_can_be_had(oauth, issuer, site):
    async with ZeebeClient(**oauth, request_timeout=5) as client:
        await client.topology()
        issuer.fault, site.admits = (503, b"", {}), lambda headers: site.refusals and issuer.admits(headers)
        assert all_answered(await together(client, 1) + await together(client, 5))
    assert (site.refusals, len(issuer.requests)) == (1, 2)


@pytest.mark.parametrize(
    ("fault", "kind", "pause"),
    [
        ((401, {"error": "invalid_client"}, {}), Unauthorized, 1),
        ((503, b"<html>", {}), EngineUnavailable, 1),
        ((429, b"", {"retry-after": 2}), EngineUnavailable, 2),
        ((200, b"<html>", {}), EngineUnavailable, 1),
        ((200, {"access_token": "MARKER\r\nx-more: 1"}, {}), EngineUnavailable, 1),
    ],
    ids=["401", "503", "429", "html", "line-break"],
)
async def test_a_failing_token_endpoint_is_left_in_peace_and_then_tried_again(oauth, issuer, site, fault, kind, pause):
    issuer.fault = fault
    async with ZeebeClient(**oauth) as client:
        calls = asyncio.ensure_future(together(client, 20))
        assert {type(each) for each in await calls} == {kind}
        assert not site.requests
        issuer.fault = None
        while not all_answered(await together(client, 1)):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    assert issuer.requests[1].at - issuer.requests[0].at >= pause
    assert len(issuer.tokens) == 1


@pytest.mark.parametrize("fault", [(401, b"", {}), (503, b"", {}), (429, b"", {"retry-after": 1})], ids=str)
async def test_a_result_waits_for_the_token_endpoint(oauth, issuer, site, fault):
    zeebe, runs = Zeebe(**oauth), []

    @zeebe.job("work")
    async def work():
        runs.append(1)
        issuer.fault = fault
        issuer.tokens.clear()

    async with running(app_with(zeebe)) as http:
        job = site.engine.create_job("work")
        await until(lambda: len(issuer.requests) > 1 and zeebe.health().status == "degraded")
        assert (await http.get("/health/ready")).status_code == 200
        issuer.fault = None
        await until(lambda: job.state == "COMPLETED")
    assert runs == [1]


async def test_a_cancelled_call_does_not_cancel_the_token_for_others(oauth, issuer):
    async with ZeebeClient(**oauth) as client:
        first, second = (asyncio.ensure_future(client.topology()) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel()
        await second
    assert len(issuer.requests) == 1


async def test_a_rotated_secret_file_is_read_again(oauth, issuer, tmp_path):
    (file := tmp_path / "secret").write_text(f"{SECRET}\r\n", encoding="utf-8-sig")
    async with ZeebeClient(**oauth | {"client_secret": None, "client_secret_file": file}) as client:
        await client.topology()
        file.write_text("rotated\n")
        issuer.secret = "rotated"
        issuer.tokens.clear()
        await client.topology()
    assert [each["client_secret"] for each in issuer.forms] == [SECRET, "rotated"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"client_secret": "wrong-MARKER"}, "401 invalid_client: check client_id, client_secret"),
        ({"client_secret": None}, "client_secret"),
        ({"client_id": None}, "client_id"),
        ({"client_secret_file": SECRET}, "client_secret_file cannot be read"),
        ({"client_secret_file": "/dev/null"}, "client_secret_file names an empty file"),
        ({"basic_auth_username": "demo", "basic_auth_password": SECRET}, "auth_strategy"),
        ({"auth_strategy": "none"}, "check the credentials"),
        ({"auth_strategy": "basic", "basic_auth_username": "demo"}, "basic_auth_password"),
        ({"auth_strategy": "basic", "basic_auth_username": "a:b", "basic_auth_password": SECRET}, "colon"),
        ({"auth_strategy": "basic", "basic_auth_username": "demo", "basic_auth_password": SECRET}, "Basic ***"),
        ({"auth": lambda: {"authorization": "MARKER"}}, "auth must be an async callable"),
        ({"auth": lambda: asyncio.sleep(0, {"authorization": "MARKER\r\nx-more: 1"})}, "auth callable gave"),
        ({"auth": lambda: asyncio.sleep(0, {"authorization": SECRET})}, "auth callable gave"),
        ({"auth": lambda: asyncio.sleep(0, {"MARKER: a": "b"})}, "auth callable gave"),
    ],
)
async def test_a_bad_credential_fails_start_up_by_name(oauth, change, named):
    assert named in await refusal_at_start_up(**oauth | change)


async def test_an_unknown_realm_fails_start_up(oauth, issuer):
    issuer.fault = (404, {"error": "Realm does not exist"}, {})
    assert "check oauth_url" in await refusal_at_start_up(**oauth)


@pytest.mark.parametrize("setting", ["rest_address", "oauth_url"])
async def test_an_address_that_is_down_does_not_fail_start_up(oauth, setting):
    with closed_port() as address:
        zeebe = Zeebe(**oauth | {setting: f"http://{address}"}, startup_timeout=0.2)
        async with running(app_with(zeebe)) as http:
            live, ready = await http.get("/health/live"), await http.get("/health/ready")
            assert (live.status_code, ready.status_code) == (200, 503)
            assert "MARKER" not in ready.text + repr(zeebe.settings) + zeebe.settings.model_dump_json()


async def test_basic_auth(plain, site):
    expected = "Basic " + base64.b64encode(f"démo:{SECRET}".encode()).decode()
    site.admits = lambda headers: headers["authorization"] == expected
    async with ZeebeClient(**plain, basic_auth_username="démo", basic_auth_password=SECRET) as client:
        await client.topology()
        site.admits = lambda headers: False
        with pytest.raises(Unauthorized):
            await client.topology()
    assert len(site.requests) == 2


async def test_the_auth_callable_is_asked_again_after_a_401(plain, site):
    keys = iter(["stale", "fresh\n"])

    async def auth():
        return {"X-Api-Key": next(keys), "User-Agent": "mine"}

    site.admits = lambda headers: headers["x-api-key"] == "fresh"
    async with ZeebeClient(**plain, auth=auth) as client:
        await client.topology()
    assert [each.headers["user-agent"] for each in site.requests] == ["mine", "mine"]


@pytest.mark.parametrize("hangs", [False, True])
async def test_an_auth_callable_that_fails_is_an_outage(plain, site, hangs):
    async def auth():
        await asyncio.sleep(60 * hangs)
        raise OSError(SECRET)

    async with ZeebeClient(**plain, auth=auth, request_timeout=0.1) as client:
        with pytest.raises(EngineUnavailable, match=r"^the auth callable raised \w+Error$"):
            await client.start_process("order")
    assert not site.requests
