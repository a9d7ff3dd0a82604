"""The gateway's strictness, its long polls and its use of the event loop."""

import asyncio

import httpx
import pytest

from fastapi_zeebe._embedded.engine import JobState
from tests.support import bpmn as b

pytestmark = pytest.mark.anyio

POLL = {"type": "a", "timeout": 60_000, "maxJobsToActivate": 10}
MEGABYTE = "x" * 2**20


@pytest.fixture
def park(gateway, call):
    async def start(**options):
        before = gateway.parked_polls
        poll = asyncio.ensure_future(call("/jobs/activation", POLL | options))
        await asyncio.sleep(0)
        assert gateway.parked_polls == before + 1
        return poll

    return start


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        (POLL | {"fetchVariables": []}, "Request property [fetchVariables] cannot be parsed"),
        (POLL | {"max_jobs_to_activate": 1}, "Request property [max_jobs_to_activate] cannot be parsed"),
        (POLL | {"timeout": "5"}, "Request property [timeout] cannot be parsed"),
        (POLL | {"timeout": 5.0}, "Request property [timeout] cannot be parsed"),
        (POLL | {"timeout": True}, "Request property [timeout] cannot be parsed"),
        (POLL | {"worker": 7}, "Request property [worker] cannot be parsed"),
        (POLL | {"timeout": 2**63}, "timeout"),
        (POLL | {"type": " "}, "type"),
        (POLL | {"type": None}, "No type provided"),
        (POLL | {"tenantIds": ["acme"]}, "multi-tenancy is disabled"),
        (b"[]", "JSON object"),
        (b'{"type": ', "Failed to read request"),
        (b'{"type": NaN}', "Failed to read request"),
        (b'{"type": "\xff"}', "Failed to read request"),
        pytest.param(b'{"type": ' + b"[" * 100_000, "Failed to read request", id="deep"),
    ],
)
async def test_bad_body_is_refused_by_name(call, body, detail):
    status, problem = await call("/jobs/activation", body)
    assert (status, problem["status"], problem["instance"]) == (400, 400, "/v2/jobs/activation")
    assert detail in problem["detail"]


@pytest.mark.parametrize(
    ("method", "path", "content_type", "status"),
    [
        ("POST", "/v2/nothing", "application/json", 404),
        ("GET", "/topology", None, 404),
        ("GET", "/v2/jobs/activation", None, 405),
        ("POST", "/v2/jobs/abc/completion", "application/json", 400),
        ("POST", "/v2/jobs/1/completion", "text/plain", 415),
        ("POST", "/v2/deployments", "application/json", 415),
        ("POST", "/v2/deployments", "multipart/form-data", 400),
        ("POST", "/v2/deployments", "multipart/form-data; boundary=b", 400),
    ],
)
async def test_bad_call_is_a_problem(gateway, method, path, content_type, status):
    assert (await gateway.handle(method, path, content_type, b"{}"))[:2] == (status, "application/problem+json")


@pytest.mark.parametrize("version", ["8.8.5", "8.9.0", "8.10.0"])
@pytest.mark.parametrize(
    ("method", "path", "body", "since"),
    [
        ("POST", "/jobs/activation", POLL | {"requestTimeout": -1, "tenantFilter": "ASSIGNED"}, 9),
        ("POST", "/jobs/activation", POLL | {"requestTimeout": -1, "withLease": True}, 10),
        ("POST", "/jobs/1/failure", {"jobLeaseToken": "t"}, 10),
        ("PATCH", "/jobs/1", {"changeset": {"priority": 1}}, 10),
        ("POST", "/process-instances", {"processDefinitionId": "p", "businessId": "b"}, 9),
        ("POST", "/messages/publication", {"name": "m", "businessId": "b"}, 10),
    ],
)
async def test_newer_field_is_unknown_to_an_older_gateway(call, version, method, path, body, since):
    status, _ = await call(path, body, method)
    assert (status == 400) == (int(version.split(".")[1]) < since)


async def test_numbers_are_stored_as_zeebe_stores_them(engine, call):
    job = engine.create_job("a")
    assert (await call(f"/jobs/{job.key}/completion", b'{"variables": {"x": [1e999]}}'))[0] == 400
    await call(f"/jobs/{job.key}/completion", {"variables": {"fits": 2**63 - 1, "huge": {"n": 2**63 + 1}}})
    assert job.report.variables == {"fits": 2**63 - 1, "huge": {"n": float(2**63)}}


async def test_oversized_completion_is_refused_and_leaves_the_job(engine, call):
    job = engine.create_job("a")
    status, problem = await call(f"/jobs/{job.key}/completion", {"variables": {"x": MEGABYTE * 4}})
    assert (status, job.state) == (500, JobState.ACTIVATABLE)
    assert "EXCEEDED_BATCH_RECORD_SIZE" in problem["detail"]


async def test_batch_is_cut_to_fit_and_a_job_that_never_fits_gets_an_incident(engine, call):
    huge = engine.create_job("a", {"x": MEGABYTE * 4})
    for _ in range(4):
        engine.create_job("a", {"x": MEGABYTE})
    assert [len((await call("/jobs/activation", POLL))[1]["jobs"]) for _ in range(2)] == [3, 1]
    [incident] = huge.instance.incidents
    assert incident.error_type == "MESSAGE_SIZE_EXCEEDED"
    engine.resolve_incident(incident.key)
    _, answer = await call("/jobs/activation", POLL | {"fetchVariable": ["y"]})
    assert [job["jobKey"] for job in answer["jobs"]] == [str(huge.key)]


async def test_oldest_poll_is_woken_within_the_command_that_makes_a_job(engine, gateway, park):
    other, first, second = await park(type="other"), await park(), await park()
    job = engine.create_job("a")
    assert (gateway.parked_polls, job.state) == (2, JobState.ACTIVATED)
    gateway.release_polls()
    assert gateway.parked_polls == 0
    assert [len((await poll)[1]["jobs"]) for poll in (other, first, second)] == [0, 1, 0]


async def test_cancelled_poll_strands_its_job_until_the_lease_ends(engine, gateway, park):
    (await park()).cancel()
    living = await park()
    job = engine.create_job("a")
    assert (job.state, gateway.parked_polls) == (JobState.ACTIVATED, 1)
    engine.advance(POLL["timeout"])
    assert [each["jobKey"] for each in (await living)[1]["jobs"]] == [str(job.key)]


async def test_poll_ends_empty_at_its_request_timeout(gateway, call):
    assert await call("/jobs/activation", POLL | {"requestTimeout": 5}) == (200, {"jobs": []})
    assert gateway.parked_polls == 0


async def test_timers_fire_by_themselves_also_after_the_clock_was_moved(engine, run, park):
    poll = await park()
    run(
        b.process(
            "p", b.catch_event("long", b.timer("PT1H")), b.catch_event("short", b.timer("PT0.01S")), b.service_task("a")
        )
    )
    engine.advance(3_600_000 - 20)
    assert len((await poll)[1]["jobs"]) == 1


async def test_close_answers_all_that_waits_and_leaves_no_timer(engine, gateway, run, call, park):
    run(b.process("p", b.catch_event("t", b.timer("PT1H"))))
    result = asyncio.ensure_future(call("/process-instances", {"processDefinitionId": "p", "awaitCompletion": True}))
    poll = await park()
    gateway.close()
    assert (await poll, (await result)[0]) == ((200, {"jobs": []}), 504)
    assert await call("/jobs/activation", POLL) == (200, {"jobs": []})
    assert all(handle.cancelled() for handle in asyncio.get_running_loop()._scheduled)


async def test_paging_skips_nothing_when_the_results_change_between_pages(engine, run, call):
    instances = [run(b.process("p", b.user_task("a"))) for _ in range(7)]
    query, seen = {"filter": {"state": "ACTIVE"}, "page": {"limit": 3}}, []
    while (found := (await call("/process-instances/search", query))[1])["items"]:
        for item in found["items"]:
            seen.append(int(item["processInstanceKey"]))
            engine.cancel_instance(seen[-1])
        query["page"]["after"] = found["page"]["endCursor"]
    assert seen == [instance.key for instance in instances]


@pytest.mark.parametrize("cursor", ["!", "bnVsbA==", "WyJ4Il0=", "WzEsMl0="])
async def test_foreign_cursor_is_refused(engine, call, cursor):
    engine.create_job("a")
    assert (await call("/jobs/search", {"page": {"after": cursor}}))[0] == 400


async def test_gateway_is_an_asgi_app(gateway):
    model = b.process("p", b.task("a", name="Größe"))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(gateway), base_url="http://engine/v2") as http:
        deployed = await http.post("/deployments", files={"resources": ("größe.bpmn", model.encode())})
        definition = deployed.json()["deployments"][0]["processDefinition"]
        xml = await http.get(f"/process-definitions/{definition['processDefinitionKey']}/xml")
    assert (definition["resourceName"], xml.text) == ("größe.bpmn", model)
