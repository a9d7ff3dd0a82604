"""A gateway whose searches and reads by key lag behind the engine, as a cluster's do."""

import json
import random

import pytest

from fastapi_zeebe._embedded.engine import Engine, JobState
from fastapi_zeebe._embedded.rest import Gateway
from fastapi_zeebe._embedded.rest.search.searches import Searches
from fastapi_zeebe._embedded.rest.search.views import VIEWS
from fastapi_zeebe._embedded.service.bodies import Query
from tests.engine.test_random_models import Models, possible_moves
from tests.support import bpmn as b

pytestmark = pytest.mark.anyio


@pytest.fixture
async def gateway(engine):
    engine.pin_clock(engine.now())
    gateway = Gateway(engine, search_lag=2)
    yield gateway
    gateway.close()


async def test_reads_see_the_state_as_it_was(engine, run, call):
    async def seen():
        status, task = await call(f"/user-tasks/{key}", method="GET")
        found = (await call("/user-tasks/search", {"filter": {"processInstanceKey": str(instance.key)}}))[1]
        assert found["items"] == ([task] if status == 200 else [])
        return (task["state"], task["assignee"]) if status == 200 else status

    instance = run(b.process("p", b.user_task("review")))
    key = instance.user_tasks[0].key
    engine.advance(500)
    assert (await call(f"/user-tasks/{key}/assignment", {"assignee": "kim"}))[0] == 204
    engine.advance(500)
    engine.complete_user_task(key)
    history = []
    for step in (999, 1, 499, 1, 499, 1):
        engine.advance(step)
        history.append(await seen())
    created, assigned = ("CREATED", None), ("CREATED", "kim")
    assert history == [404, created, created, assigned, assigned, ("COMPLETED", "kim")]


async def test_deployments_and_forms_lag_too(engine, call):
    [form] = engine.deploy([("a.form", json.dumps({"id": "a"}).encode())]).resources
    assert (await call(f"/forms/{form.key}", method="GET"))[0] == 404
    engine.advance(2000)
    assert (await call(f"/forms/{form.key}", method="GET"))[1]["formId"] == "a"


async def test_what_a_timer_changes_appears_a_lag_after_the_timer(engine, run, call):
    instance = run(b.process("p", b.catch_event("wait", b.timer("PT10S"))))
    states = []
    for step in (11_999, 1):
        engine.advance(step)
        states.append((await call(f"/process-instances/{instance.key}", method="GET"))[1]["state"])
    assert states == ["ACTIVE", "COMPLETED"]


@pytest.mark.parametrize("lag", [-1, float("nan"), float("inf")])
def test_impossible_lag_is_refused(engine, lag):
    with pytest.raises(ValueError, match="search lag"):
        Gateway(engine, search_lag=lag)


def operator_moves(engine):
    for job in engine.jobs.values():
        if job.state is JobState.ACTIVATABLE:
            yield lambda job=job: engine.fail_job(job.key, 0)
            yield lambda job=job: engine.update_job(job.key, retries=7)
            yield lambda job=job: engine.activate_jobs(job.type, 1, 1500)
            yield lambda job=job: engine.set_variables(job.token.key, {"x": job.key})
    for incident in engine.incidents.values():
        if incident.active:
            yield lambda incident=incident: (
                engine.update_job(incident.job.key, retries=1),
                engine.resolve_incident(incident.key),
            )


@pytest.mark.parametrize("seed", range(25))
def test_every_change_arrives_one_lag_later(seed):
    def everything(searches):
        return [searches.search(view, Query.model_validate({"page": {"limit": 10_000}})) for view in VIEWS]

    rng, engine = random.Random(seed), Engine()
    engine.pin_clock(engine.now())
    live, lagging = Searches(engine, 0), Searches(engine, 1)
    engine.deploy(Models(rng).files())
    engine.create_instance("p")
    for _ in range(15):
        if moves := [*possible_moves(engine, rng, calm=False), *operator_moves(engine)]:
            rng.choice(moves)()
        expected = everything(live)
        engine.advance(1000)
        assert everything(lagging) == expected
