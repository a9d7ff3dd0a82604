"""What each answer of a gateway means, and which calls are then made again."""

import json
import time
from typing import Annotated

import httpx
import pytest
import respx
from fastapi import Depends
from fastapi.responses import JSONResponse

from fastapi_zeebe import (
    ConfigurationError,
    Conflict,
    EngineRejected,
    EngineUnavailable,
    NotFound,
    OutcomeUnknown,
    Unauthorized,
    Zeebe,
    ZeebeClient,
    get_client,
)
from tests.support.running import app_with, running

pytestmark = pytest.mark.anyio

ADDRESS = "http://gateway.test"
STARTED = httpx.Response(200, json={"processInstanceKey": "7", "processDefinitionId": "order"})


def problem(status, title, detail="because", **headers):
    body = {"type": "about:blank", "title": title, "status": status, "detail": detail}
    return httpx.Response(status, json=body, headers=headers)


UNKNOWN = problem(504, "DEADLINE_EXCEEDED")
NO_LEADER = problem(503, "UNAVAILABLE")


@pytest.fixture
def gateway():
    with respx.mock(base_url=f"{ADDRESS}/v2", assert_all_called=False) as mock:
        mock.get("/topology", name="topology").respond(json={"gatewayVersion": "8.10.0"})
        yield mock


@pytest.fixture
async def client(gateway):
    async with ZeebeClient(rest_address=ADDRESS, transport="httpx") as client:
        yield client


REFUSED = [
    (problem(400, "INVALID_ARGUMENT"), EngineRejected),
    (problem(400, "Bad Request", None), EngineRejected),
    (problem(401, "UNAUTHORIZED"), Unauthorized),
    (httpx.Response(401), Unauthorized),
    (problem(403, "FORBIDDEN"), Unauthorized),
    (problem(404, "NOT_FOUND"), NotFound),
    (problem(409, "INVALID_STATE"), Conflict),
    (problem(409, "ALREADY_EXISTS"), Conflict),
    (httpx.Response(413, html="<h1>Too large</h1>"), EngineRejected),
    (problem(500, "INTERNAL", "Command rejected with code 'EXCEEDED_BATCH_RECORD_SIZE'"), EngineRejected),
]
NOT_APPLIED = [
    problem(503, "RESOURCE_EXHAUSTED"),
    problem(500, "INTERNAL", "RESOURCE_EXHAUSTED: too much"),
    NO_LEADER,
    httpx.Response(429, text="slow down"),
    httpx.Response(429, headers={"retry-after": "soon"}),
    httpx.Response(404, html="<h1>default backend</h1>"),
    httpx.Response(404, json={"message": "no Route matched with those values"}),
    httpx.Response(404),
    httpx.Response(407),
    httpx.Response(302, headers={"location": f"{ADDRESS}/login"}),
    httpx.ConnectError("refused"),
    httpx.ConnectTimeout("silent"),
]
MAYBE_APPLIED = [
    problem(503, "Service Unavailable", None),
    httpx.Response(503, html="<h1>upstream</h1>"),
    problem(502, "ABORTED"),
    UNKNOWN,
    problem(500, "INTERNAL"),
    httpx.Response(500, json=["odd"]),
    httpx.Response(200, html="<h1>Sign in</h1>"),
    httpx.Response(200, content=b'{"processInstanceK'),
    httpx.Response(200, json={}),
    httpx.Response(200),
    httpx.ReadTimeout("silent"),
    httpx.ReadError("reset"),
    httpx.RemoteProtocolError("cut"),
]


@pytest.mark.parametrize(("answer", "kind"), REFUSED, ids=repr)
async def test_a_refusal_is_final(gateway, client, answer, kind):
    route = gateway.post("/process-instances").mock(side_effect=[answer, STARTED])
    with pytest.raises(kind) as caught:
        await client.start_process("order")
    assert (type(caught.value), caught.value.status, route.call_count) == (kind, answer.status_code, 1)


async def test_a_refusal_has_the_engines_own_words(gateway, client):
    gateway.post("/process-instances").mock(problem(404, "NOT_FOUND", "no process 'order'"))
    with pytest.raises(NotFound, match="no process 'order'") as caught:
        await client.start_process("order")
    assert (caught.value.title, caught.value.detail) == ("NOT_FOUND", "no process 'order'")


@pytest.mark.parametrize("answer", NOT_APPLIED, ids=repr)
async def test_a_start_that_was_surely_not_applied_is_made_again(gateway, client, answer):
    route = gateway.post("/process-instances").mock(side_effect=[answer, STARTED])
    assert (await client.start_process("order")).key == "7"
    first, second = (call.request.content for call in route.calls)
    assert first == second


@pytest.mark.parametrize("answer", MAYBE_APPLIED, ids=repr)
async def test_a_start_of_unknown_fate_is_never_made_again(gateway, client, answer):
    route = gateway.post("/process-instances").mock(side_effect=[answer, STARTED])
    with pytest.raises(OutcomeUnknown) as caught:
        await client.start_process("order")
    assert route.call_count == 1
    assert caught.value.start_id in json.loads(route.calls[0].request.content)["variables"].values()


async def test_attempts_are_few(gateway, client):
    route = gateway.post("/process-instances").mock(NO_LEADER)
    with pytest.raises(EngineUnavailable):
        await client.start_process("order")
    assert route.call_count == 4


async def test_retry_after_is_kept_to(gateway, client):
    gateway.post("/process-instances").mock(side_effect=[httpx.Response(429, headers={"retry-after": "1"}), STARTED])
    began = time.monotonic()
    await client.start_process("order")
    assert time.monotonic() - began >= 0.99


@pytest.mark.parametrize("wait", ["120", "Fri, 31 Dec 2100 23:59:59 GMT"])
async def test_a_caller_is_not_held_for_a_long_retry_after(gateway, client, wait):
    route = gateway.post("/process-instances").respond(429, headers={"retry-after": wait})
    with pytest.raises(EngineUnavailable):
        await client.start_process("order")
    assert route.call_count == 1


ANYTHING = {
    "messageKey": "1",
    "deploymentKey": "1",
    "deployments": [],
    "output": "1",
    "items": [],
    "page": {},
}
HARMLESS = {
    "cancel_process": lambda client: client.cancel_process("1"),
    "publish_message": lambda client: client.publish_message("paid", "A1"),
    "deploy": lambda client: client.deploy({"a.bpmn": "<a/>"}),
    "delete_resource": lambda client: client.delete_resource("1"),
    "evaluate_decision": lambda client: client.evaluate_decision("d"),
    "complete_job": lambda client: client.complete_job("1"),
    "throw_error": lambda client: client.throw_error("1", "CODE"),
    "update_job": lambda client: client.update_job("1", retries=2),
    "find_process": lambda client: client.find_process("id"),
}
HARMFUL = {
    "start_process_and_wait": lambda client: client.start_process_and_wait("order"),
    "publish_message that is not kept": lambda client: client.publish_message("paid", "A1", time_to_live=0),
    "correlate_message": lambda client: client.correlate_message("paid", "A1"),
    "broadcast_signal": lambda client: client.broadcast_signal("go"),
    "set_variables": lambda client: client.set_variables("1", {"a": 1}),
    "complete_user_task": lambda client: client.complete_user_task("1"),
    "resolve_incident": lambda client: client.resolve_incident("1"),
    "fail_job": lambda client: client.fail_job("1", retries=1),
}


@pytest.mark.parametrize("call", HARMLESS)
async def test_a_harmless_call_of_unknown_fate_is_made_again(gateway, client, call):
    route = gateway.route().mock(side_effect=[UNKNOWN, httpx.Response(200, json=ANYTHING)])
    await HARMLESS[call](client)
    assert route.call_count == 2


@pytest.mark.parametrize("call", HARMFUL)
async def test_any_other_is_not(gateway, client, call):
    route = gateway.route().mock(UNKNOWN)
    with pytest.raises(OutcomeUnknown):
        await HARMFUL[call](client)
    assert route.call_count == 1


@pytest.mark.parametrize("later", [NO_LEADER, problem(404, "NOT_FOUND")], ids=repr)
async def test_a_later_answer_does_not_make_an_unknown_fate_known(gateway, client, later):
    gateway.post("/jobs/1/completion").mock(side_effect=[UNKNOWN, later, later, later])
    with pytest.raises(OutcomeUnknown):
        await client.complete_job("1")


async def test_a_cancellation_whose_answer_was_lost_has_worked(gateway, client):
    route = gateway.route().mock(side_effect=[UNKNOWN, problem(404, "NOT_FOUND")])
    await client.cancel_process("1")
    assert route.call_count == 2


async def test_a_message_whose_answer_was_lost_is_sent_with_the_same_id(gateway, client):
    route = gateway.post("/messages/publication").mock(side_effect=[UNKNOWN, problem(409, "ALREADY_EXISTS")])
    message = await client.publish_message("paid", "A1")
    assert not message.duplicate
    sent = [json.loads(call.request.content) for call in route.calls]
    assert [(each["messageId"], each["timeToLive"]) for each in sent] == [(message.id, 3_600_000)] * 2


async def test_a_message_that_could_not_be_routed_is_no_duplicate(gateway, client):
    gateway.route().mock(side_effect=[problem(409, "INVALID_STATE"), httpx.Response(200, json={"messageKey": "9"})])
    message = await client.publish_message("paid", "A1", message_id="m")
    assert (message.key, message.duplicate) == ("9", False)


async def test_a_start_is_known_to_be_unsent_while_the_version_cannot_be_read(gateway, client):
    gateway["topology"].mock(UNKNOWN)
    with pytest.raises(EngineUnavailable, match="version"):
        await client.start_process("order", business_id="A1")


async def test_a_gateway_that_is_too_old_is_named(gateway, client):
    gateway["topology"].respond(json={"gatewayVersion": "8.7.12"})
    with pytest.raises(ConfigurationError, match=r"8\.7\.12.*8\.8 or later"):
        await client.topology()


async def test_a_variable_that_a_search_shortened_is_read_whole(gateway, client):
    row = {"variableKey": "5", "name": "note"}
    items = [row | {"value": '"abc', "isTruncated": True}]
    gateway.post("/variables/search").respond(json={"items": items, "page": {}})
    gateway.get("/variables/5").respond(json=row | {"value": '"abcdef"'})
    assert [each.value async for each in client.search_variables()] == ["abcdef"]


@pytest.mark.parametrize("address", ["/cluster", "/cluster/", "/cluster/v2", "/cluster/v2/"])
async def test_an_address_may_have_a_path_and_v2(address):
    with respx.mock() as mock:
        mock.get(f"{ADDRESS}/cluster/v2/topology").respond(json={"gatewayVersion": "8.9.1"})
        async with ZeebeClient(rest_address=ADDRESS + address) as client:
            assert (await client.topology()).gateway_version == "8.9.1"


def shop():
    app = app_with(Zeebe(rest_address=ADDRESS, request_timeout=0.1))

    @app.post("/async")
    async def place(client: Annotated[ZeebeClient, Depends(get_client)]):
        await client.start_process("order")

    @app.post("/def")
    def place_blocking(client: Annotated[ZeebeClient, Depends(get_client)]):
        client.sync.start_process("order")

    return app


@pytest.mark.parametrize("path", ["/async", "/def"])
async def test_a_route_answers_503_while_the_engine_is_away(gateway, path):
    gateway.post("/process-instances").mock(side_effect=httpx.ConnectError)
    async with running(shop()) as http:
        response = await http.post(path)
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert "gateway.test" not in response.text


async def test_the_apps_own_handler_beats_the_503(gateway):
    gateway.post("/process-instances").mock(NO_LEADER)
    app = shop()
    app.add_exception_handler(EngineUnavailable, lambda request, error: JSONResponse("later", 202))
    async with running(app) as http:
        assert (await http.post("/async")).status_code == 202


async def test_an_unknown_fate_is_no_invitation_to_try_again(gateway):
    gateway.post("/process-instances").mock(UNKNOWN)
    async with running(shop()) as http:
        with pytest.raises(OutcomeUnknown):
            await http.post("/async")
