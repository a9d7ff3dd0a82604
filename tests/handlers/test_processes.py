"""`executor="process"`: what crosses to the process and back, and how the processes are shared and ended."""

import asyncio
import logging
import os
import socket
import sys
import types

import psutil
import pytest
from fastapi import Depends, Request
from opentelemetry.sdk.trace import TracerProvider
from pydantic import BaseModel, ValidationError
from sqlalchemy.orm import Session

from fastapi_zeebe import ConfigurationError, Zeebe, ZeebeClient, get_client
from fastapi_zeebe._handlers.executors import cores
from fastapi_zeebe._model.around import AROUND_CALL
from fastapi_zeebe.testing import Harness
from tests.handlers import process_jobs as jobs
from tests.handlers.process_jobs import is_running
from tests.support.running import app_with, until
from tests.support.stage import Stage, all_completed


@pytest.fixture(scope="module")
def caught():
    return []


@pytest.fixture(scope="module")
def h(caught):
    """One app for many tests, since each process takes a while to start."""
    zeebe = Zeebe(max_processes=1, tracer_provider=TracerProvider())
    for handler in (jobs.score, jobs.describe, jobs.misbehave, jobs.takes_a_lock):
        zeebe.job(handler.__name__, executor="process")(handler)
    zeebe.exception_handler(Exception)(lambda job, error: caught.append(error))
    with Harness(app_with(zeebe), timeout=100) as h:
        yield h


def test_only_the_function_runs_in_the_other_process(h):
    variables = h.run_job("score", {"claim": {"amount": "21"}}).variables
    assert (variables["points"], variables["ratePid"]) == (42, os.getpid())
    assert variables["pid"] != os.getpid()
    assert h.run_job("score", {"claim": {"amount": 1}}).variables["pid"] == variables["pid"]
    assert "claim.amount" in h.run_job("score", {"claim": {}}).message


def test_the_job_its_trace_and_its_logs(h, caplog, capfd):
    caplog.set_level(logging.INFO)
    parent, text = f"00-{'a' * 32}-{'b' * 16}-01", "é" * 600_000
    h.run_job("describe")
    variables = h.run_job("describe", {"traceparent": parent, "text": text}, headers={"mode": "quick"}).variables
    key = variables.pop("key")
    assert variables == {"same": True, "header": "quick", "leftover": None, "trace": "a" * 32, "text": text}
    _, record = (record for record in caplog.records if record.name == "scoring")
    assert (record.getMessage(), record.points, record.funcName) == ("scored describe", 3, "describe")
    assert (record.job_key, record.trace_id) == (key, "a" * 32)
    assert "scored" not in capfd.readouterr().err


def test_outcomes(h):
    def outcome(how):
        return h.run_job("misbehave", {"how": how})

    error = outcome("bpmn")
    assert (error.error_code, error.message, error.variables) == ("NO_COVER", "not covered", {"gap": 5})
    retry = outcome("retry")
    assert (retry.message, retry.retries, retry.backoff) == ("busy", 2, 7)
    assert (outcome("snooze").backoff, outcome("defer").status) == (9, "deferred")
    assert outcome("incident").message == "look at this"
    assert outcome("sys.exit").retries == 2
    assert "returned dict, which cannot be pickled" in outcome("lock").message


def test_exceptions_reach_the_exception_handlers_whole(h, caught):
    def raised(how):
        h.run_job("misbehave", {"how": how})
        return caught[-1]

    assert "Declined at process_jobs.py:" in h.run_job("misbehave", {"how": "declined"}).message
    declined = raised("declined")
    assert (type(declined), declined.code, str(declined)) == (jobs.Declined, 51, "declined with 51")
    assert str(declined.__cause__) == "the cause"
    assert (raised("file").errno, caught[-1].filename) == (2, "rates.csv")
    assert [type(error) for error in raised("group").exceptions] == [jobs.Declined, ValueError]
    assert isinstance(raised("invalid"), ValidationError)
    assert repr(raised("one way")) == "LookupError('OneWayError: odd')"
    assert type(raised("local")) is KeyError


@pytest.mark.parametrize(("how", "told"), [("kill", "signal 9"), ("exit", "exit code 3")])
def test_a_process_that_dies_fails_its_job_and_is_replaced(h, how, told):
    failed = h.run_job("misbehave", {"how": how})
    assert (told in failed.message, failed.retries) == (True, 2)
    assert is_running(h.run_job("misbehave", {"how": "fine"}).variables["pid"])


def test_a_process_that_dies_while_idle_fails_no_job(h):
    process = psutil.Process(h.run_job("misbehave", {"how": "fine"}).variables["pid"])
    process.kill()
    asyncio.run(until(lambda: not is_running(process.pid)))
    assert h.run_job("misbehave", {"how": "fine"}).variables["pid"] != process.pid


def test_an_argument_that_cannot_cross_is_named(h):
    assert "parameter 'guard' (lock) cannot be pickled" in h.run_job("takes_a_lock").message


def test_a_module_that_the_process_cannot_import_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "made_up", module := types.ModuleType("made_up"))
    exec("def work(): pass", vars(module))
    zeebe = Zeebe()
    zeebe.job("work", executor="process")(module.work)
    with Harness(app_with(zeebe), timeout=100) as h:
        assert "No module named 'made_up'" in h.run_job("work").message


def local_model():
    class Local(BaseModel):
        pass

    return Local


def takes_request(request: Request): ...
def takes_client(client: ZeebeClient = Depends(get_client)): ...
def takes_session(db: Session | None = Depends(lambda: None)): ...
def takes_local_model(claim: local_model()): ...


@pytest.mark.parametrize(
    ("handler", "named"),
    [
        (lambda: None, "top level of a module"),
        (takes_request, "'request' is Request"),
        (takes_client, "'client' is ZeebeClient"),
        (takes_session, "'db' is Session"),
        (takes_local_model, "'claim' is Local"),
    ],
)
def test_what_can_never_cross_stops_start_up(handler, named):
    zeebe = Zeebe()
    zeebe.job("work", executor="process")(handler)
    with pytest.raises(ConfigurationError, match=named), Harness(app_with(zeebe)):
        pass


def test_once_stops_start_up():
    def work(): ...

    setattr(work, AROUND_CALL, types.SimpleNamespace(dependency=jobs.get_rate))
    zeebe = Zeebe()
    zeebe.job("work", executor="process")(work)
    with pytest.raises(ConfigurationError, match="once"), Harness(app_with(zeebe)):
        pass


@pytest.mark.anyio
async def test_max_runtime_kills_the_process_and_its_programs_and_no_other(tmp_path, caplog):
    stage, zeebe = Stage(), Zeebe(max_processes=2)
    zeebe.job("short", executor="process", max_runtime=1)(jobs.wait)
    zeebe.job("long", executor="process")(jobs.wait)
    (other := tmp_path / "other").mkdir()
    [short] = stage.jobs("short", variables={"folder": str(tmp_path), "withProgram": True})
    long = stage.jobs("long", variables={"folder": str(other)})
    async with stage.replica(zeebe):
        await until(lambda: short.retries == 2 and jobs.started_pids(other), 90)
        assert "passed max_runtime" in caplog.text
        pids = jobs.started_pids(tmp_path)
        assert len(pids) == 2
        await until(lambda: not any(map(is_running, pids)))
        (other / "finish").touch()
        await all_completed(long)
    assert not any(map(is_running, jobs.started_pids(other)))


@pytest.mark.anyio
async def test_types_share_the_limit_and_waiting_costs_no_retry(tmp_path):
    stage, zeebe = Stage(), Zeebe(max_processes=1)
    zeebe.job("long", executor="process")(jobs.wait)
    zeebe.job("quick", executor="process", max_runtime=0.5)(jobs.misbehave)
    long = stage.jobs("long", 3, {"folder": str(tmp_path)})
    async with stage.replica(zeebe):
        await until(lambda: jobs.started_pids(tmp_path), 90)
        [quick] = stage.jobs("quick", variables={"how": "fine"})
        await asyncio.sleep(0.8)
        assert [job.state for job in [quick, *long]] == ["ACTIVATED"] * 2 + ["ACTIVATABLE"] * 2
        (tmp_path / "finish").touch()
        await all_completed([quick, *long])
    assert (quick.retries, len(set(jobs.started_pids(tmp_path)))) == (3, 1)


@pytest.mark.anyio
async def test_the_drain_returns_waiting_jobs_at_once_and_kills_what_outlasts_it(tmp_path):
    stage, zeebe = Stage(), Zeebe(max_processes=1, drain_timeout=1)
    zeebe.job("first", executor="process")(jobs.hold_the_gil)
    zeebe.job("second", executor="process")(jobs.wait)
    [first] = stage.jobs("first", variables={"folder": str(tmp_path)})
    async with stage.replica(zeebe):
        [pid] = await until(lambda: jobs.started_pids(tmp_path), 90)
        [second] = stage.jobs("second", variables={"folder": str(tmp_path)})
        await until(lambda: zeebe.job_types()[1].waiting)
        returned = asyncio.ensure_future(until(lambda: second.state == "ACTIVATABLE" and first.state))
    assert await returned == "ACTIVATED"
    assert [(job.state, job.retries) for job in (first, second)] == [("ACTIVATABLE", 3)] * 2
    assert not is_running(pid)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"pods/cpu.max": "250000 100000\n", "pods/ours/cpu.max": "max 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
    ],
)
def test_the_default_limit_is_the_containers_cores(tmp_path, monkeypatch, files, expected):
    for name, text in (files | {"membership": "0::/pods/ours\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    assert cores.usable_cores() == expected


def test_under_the_harness_a_client_in_the_process_reaches_no_cluster():
    zeebe = Zeebe()
    zeebe.job("publish", executor="process")(jobs.publish)
    with socket.create_server(("127.0.0.1", 0)) as production, Harness(app_with(zeebe), timeout=100) as h:
        production.setblocking(False)
        assert h.run_job("publish", {"address": f"http://127.0.0.1:{production.getsockname()[1]}"}).completed
        with pytest.raises(BlockingIOError):
            production.accept()
