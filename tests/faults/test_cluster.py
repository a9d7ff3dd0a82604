"""What a cluster with partitions does and the embedded engine does not. The answers follow Camunda's source."""

import asyncio
import json
import time

import pytest

from fastapi_zeebe import BpmnError, ConfigurationError, EngineRejected, EngineUnavailable, NotFound, Zeebe
from tests.support.bpmn import process, service_task
from tests.support.gateway import REFUSALS, answer, never_answer
from tests.support.network import behind, in_virtual_time, no_fault
from tests.support.running import until
from tests.support.working import completed, in_state, record_runs

MODEL = {"p.bpmn": process("p", service_task("work"))}


def problem(status, title, detail):
    return answer(status, {"title": title, "status": status, "detail": detail})


SUSPENDED = problem(
    409,
    "INVALID_STATE",
    "Command 'COMPLETE' rejected with code 'INVALID_STATE': Expected to process command for process instance "
    "with key '1', but the process instance is suspended.",
)


def edited(reply, edit):
    document = json.loads(reply[2])
    edit(document)
    return *reply[:2], json.dumps(document).encode()


@pytest.mark.parametrize("silent_partitions", [1, 2])
@in_virtual_time
async def test_jobs_run_while_each_poll_waits_for_a_silent_partition(silent_partitions):
    async def gateway(request):
        reply = await request.apply()
        if request.kind == "activation":
            await asyncio.sleep(15 * silent_partitions)
        return reply

    zeebe = Zeebe()
    runs = record_runs(zeebe)
    engine, app = behind(gateway, zeebe)
    async with app:
        await asyncio.sleep(4)
        jobs = [engine.create_job("work") for _ in range(50)]
        await completed(*jobs, within=100)
    assert len(runs) == 50
    assert {job.deliveries for job in jobs} == {1}


@in_virtual_time
async def test_a_poll_on_a_dead_connection_holds_jobs_up_for_fifteen_seconds_at_most():
    polls = []

    async def gateway(request):
        if request.kind == "activation":
            polls.append(request)
        return await (never_answer(request) if polls == [request] else request.apply())

    zeebe = Zeebe()
    record_runs(zeebe)
    engine, app = behind(gateway, zeebe)
    async with app:
        await completed(engine.create_job("work"), within=15.1)
        assert zeebe.health().status == "ok"


@in_virtual_time
async def test_health_follows_the_partitions_and_not_the_cached_topology():
    healthy = {1, 2, 3}

    def show_partitions(topology):
        partitions = [{"partitionId": number, "role": "leader", "health": "healthy"} for number in healthy]
        topology |= {"partitionsCount": 3, "brokers": [{"nodeId": 0, "partitions": partitions}] if healthy else []}

    async def gateway(request):
        reply = await request.apply()
        return edited(reply, show_partitions) if request.kind == "topology" else reply

    zeebe = Zeebe(ready_when="connected")
    record_runs(zeebe)
    _, app = behind(gateway, zeebe)
    async with app:
        await in_state(zeebe, "ok")
        healthy.remove(2)
        await in_state(zeebe, "degraded")
        assert (zeebe.health().ready, zeebe.health().reason) == (True, "1 of 3 partitions have no healthy leader")
        healthy.clear()
        await until(lambda: not zeebe.health().ready, 11)
        await asyncio.sleep(30)  # Polls are still answered, as if there were no jobs.
        assert (zeebe.health().ready, zeebe.health().reason) == (False, "no partition has a healthy leader")
        healthy |= {1, 2, 3}
        await in_state(zeebe, "ok")


@in_virtual_time
async def test_refused_renewals_do_not_slow_completions_and_are_tried_again():
    overloaded_until = time.monotonic() + 50

    async def gateway(request):
        if request.kind in ("renewal", "error") and time.monotonic() < overloaded_until:
            return await REFUSALS["backpressure"](request)
        await asyncio.sleep(0.1)
        return await request.apply()

    zeebe, gate = Zeebe(), asyncio.Event()
    slow_runs = record_runs(zeebe, "slow", gate=gate)
    record_runs(zeebe, "quick")

    @zeebe.job("declined")
    async def declined():
        raise BpmnError("NO")

    engine, app = behind(gateway, zeebe)
    slow = [engine.create_job("slow") for _ in range(10)]
    engine.create_job("declined")
    async with app:
        await asyncio.sleep(25)
        await completed(*(engine.create_job("quick") for _ in range(320)), within=3)
        await asyncio.sleep(60)
        gate.set()
        await completed(*slow)
    assert len(slow_runs) == 10
    assert {job.deliveries for job in slow} == {1}


@in_virtual_time
async def test_a_start_waits_for_its_deployment_to_reach_the_partition():
    deployed_at = None

    async def gateway(request):
        nonlocal deployed_at
        if request.kind == "deployments":
            deployed_at = time.monotonic()
        if request.kind == "process-instances" and time.monotonic() < deployed_at + 3:
            return await problem(404, "NOT_FOUND", "Expected to find process definition with process ID 'p'")(request)
        return await request.apply()

    zeebe = Zeebe()
    engine, app = behind(gateway, zeebe)
    async with app:
        await zeebe.client.deploy(MODEL)
        with pytest.raises(NotFound):
            await zeebe.client.start_process("another")
        assert time.monotonic() - deployed_at < 0.1
        await zeebe.client.start_process("p")
    assert len(engine.instances) == 1


@pytest.mark.parametrize(("suspended_for", "expected_runs"), [(30, 1), (600, 1), (1000, 2)])
@in_virtual_time
async def test_the_result_of_a_suspended_instance_is_kept_for_a_time(suspended_for, expected_runs):
    resumed_at = time.monotonic() + suspended_for

    async def gateway(request):
        if time.monotonic() < resumed_at:
            if request.key == job.key:
                return await SUSPENDED(request)
            if request.kind == "activation" and runs:
                await asyncio.sleep(5)
                return 200, "application/json", b'{"jobs": []}'
        return await request.apply()

    zeebe = Zeebe()
    runs = record_runs(zeebe)
    engine, app = behind(gateway, zeebe)
    job = engine.create_job("work")
    async with app:
        await asyncio.sleep(10)
        assert zeebe.health().reason == "results wait for a suspended instance"
        await asyncio.sleep(suspended_for - 10)
        await completed(job)
        assert zeebe.job_types()[0].counts["leases_lost"] == 0
    assert (len(runs), job.retries) == (expected_runs, 3)


@in_virtual_time
async def test_results_of_suspended_instances_do_not_stop_their_type():
    async def gateway(request):
        return await (SUSPENDED(request) if request.key in suspended else request.apply())

    zeebe = Zeebe()
    record_runs(zeebe)
    engine, app = behind(gateway, zeebe)
    suspended = {engine.create_job("work").key for _ in range(100)}
    async with app:
        await completed(engine.create_job("work"), within=20)
        suspended.clear()


@in_virtual_time
async def test_with_fencing_a_job_without_a_token_goes_back():
    is_upgraded = False

    def drop_tokens(batch):
        for job in batch["jobs"]:
            engine.jobs[int(job["jobKey"])].lease_token = job["jobLeaseToken"] = None

    async def gateway(request):
        reply = await request.apply()
        return edited(reply, drop_tokens) if request.kind == "activation" and not is_upgraded else reply

    zeebe = Zeebe(fencing=True)
    runs = record_runs(zeebe)
    engine, app = behind(gateway, zeebe)
    job = engine.create_job("work")
    async with app:
        await asyncio.sleep(20)
        assert not runs
        assert 2 <= job.deliveries <= 5
        assert "fencing token" in zeebe.health().reason
        is_upgraded = True
        await completed(job)
        assert zeebe.health().status == "ok"
    assert job.retries == 3


@in_virtual_time
async def test_a_deployment_of_too_many_files_stops_start_up_and_names_the_limit(tmp_path):
    for number in range(50):
        (tmp_path / f"{number}.bpmn").write_text(process(f"p{number}", service_task("work")))
    _, app = behind(no_fault, Zeebe(deploy=[tmp_path / "*.bpmn"]))
    with pytest.raises(ConfigurationError, match="50 parts"):
        async with app:
            pass


@in_virtual_time
async def test_one_changed_file_gives_all_in_its_deployment_a_new_version():
    zeebe = Zeebe()
    _, app = behind(no_fault, zeebe)
    async with app:
        versions = []
        for task in ("a", "a", "b"):
            deployment = await zeebe.client.deploy(MODEL | {"q.bpmn": process("q", service_task(task))})
            versions.append([definition.version for definition in deployment.processes])
    assert versions == [[1, 1], [1, 1], [2, 2]]


@in_virtual_time
async def test_a_search_that_is_away_is_not_a_lost_broker():
    no_search = problem(503, "UNAVAILABLE", "The search client could not connect to the search server")

    async def gateway(request):
        return await (no_search(request) if "/search" in request.target else request.apply())

    zeebe = Zeebe(ready_when="connected")
    _, app = behind(gateway, zeebe)
    async with app:
        with pytest.raises(EngineUnavailable, match="search"):
            await zeebe.client.find_process("some start id")
        assert zeebe.health().status == "ok"


@pytest.mark.parametrize(
    ("detail", "error"),
    [
        ("Command 'CREATE' rejected with code 'PROCESSING_ERROR': Expected to process record", EngineRejected),
        (
            "Unexpected error occurred between gateway and broker: Processing paused for partition '1'",
            EngineUnavailable,
        ),
    ],
)
@in_virtual_time
async def test_a_500_that_tells_of_a_refusal_leaves_no_doubt(detail, error):
    async def gateway(request):
        refused = request.kind == "process-instances"
        return await (problem(500, "INTERNAL", detail)(request) if refused else request.apply())

    zeebe = Zeebe()
    _, app = behind(gateway, zeebe)
    async with app:
        with pytest.raises(error):
            await zeebe.client.start_process("p")


@in_virtual_time
async def test_health_names_refused_credentials():
    is_revoked = False

    async def gateway(request):
        return await (problem(401, "Unauthorized", "")(request) if is_revoked else request.apply())

    zeebe = Zeebe()
    _, app = behind(gateway, zeebe)
    async with app:
        is_revoked = True
        await in_state(zeebe, "degraded")
        assert zeebe.health().reason == "the credentials are refused"
