"""The routes behind the page of `dev` and `engine`."""

import json
import random
import sys
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID

import httpx
import pytest
from pydantic import BaseModel, Field, TypeAdapter

from fastapi_zeebe import Zeebe
from fastapi_zeebe._cli.page import engine_site
from fastapi_zeebe._cli.page.samples import sample_of
from fastapi_zeebe._contract.schemas import result_schema
from fastapi_zeebe._embedded.engine import Engine, limits
from fastapi_zeebe._embedded.rest import Gateway
from tests.support import bpmn

pytestmark = pytest.mark.anyio

WAITING = bpmn.process(
    "waiting",
    bpmn.receive_task(
        "receive",
        bpmn.message("paid", "=id"),
        boundaries=[bpmn.boundary("late", bpmn.timer("PT1H"), bpmn.end_event("gave-up"))],
    ),
)
CHILD = bpmn.process("child", bpmn.service_task("work", "work"))
PARENT = bpmn.process("parent", bpmn.call_activity("call", "child"), bpmn.service_task("work", "work"))
TOP = bpmn.process("top", bpmn.call_activity("call", "parent", loop=bpmn.multi_instance("=[1, 2]")))


class Site:
    def __init__(self):
        self.engine = Engine()
        self.engine.deploy([(f"{at}.bpmn", model.encode()) for at, model in enumerate([WAITING, CHILD, PARENT, TOP])])
        self.gateway = Gateway(self.engine)
        transport = httpx.ASGITransport(engine_site(self.gateway, on_loopback=True))
        self.http = httpx.AsyncClient(transport=transport, base_url="http://localhost")

    async def get(self, path, **query):
        return (await self.http.get(path, params=query)).raise_for_status().json()

    async def trigger(self, instance, kind):
        [wait] = [wait for wait in (await self.get(f"instances/{instance.key}"))["waits"] if wait["kind"] == kind]
        return await self.http.post(f"events/{wait['owner_key']}/{wait['key']}")


@pytest.fixture
async def site():
    site = Site()
    async with site.http:
        yield site
    site.gateway.close()


def test_the_admin_router_has_no_action_but_pause_and_resume():
    routes = Zeebe().admin_router(dependencies=[]).routes
    assert [route.path.rpartition("/")[2] for route in routes if route.methods != {"GET"}] == ["pause", "resume"]


async def test_skipping_a_timer_leaves_the_clock_and_other_instances_alone(site):
    skipped, other = (site.engine.create_instance("waiting", {"id": name}) for name in "ab")
    before = site.engine.now()
    assert (await site.trigger(skipped, "timer")).status_code == 200
    assert (skipped.state, other.state) == ("COMPLETED", "ACTIVE")
    assert site.engine.now() - before < 60_000


async def test_a_message_that_another_instance_takes_is_said_to_have_gone_there(site):
    older, newer = (site.engine.create_instance("waiting", {"id": "same"}) for _ in range(2))
    answer = (await site.trigger(newer, "message")).json()
    assert (answer["instance_key"], older.state, newer.state) == (str(older.key), "COMPLETED", "ACTIVE")


async def test_a_back_off_can_be_ended_and_a_leased_job_answered_with_an_error(site):
    instance = site.engine.create_instance("child")
    [job] = instance.jobs
    assert (await site.http.post(f"waiting-jobs/{job.key}/retry")).status_code == 409
    site.engine.fail_job(job.key, 2, backoff=3_600_000)
    await site.http.post(f"waiting-jobs/{job.key}/retry")
    assert site.engine.activate_jobs("work", 1, 60_000, with_lease=True) == [job]
    await site.http.post(f"waiting-jobs/{job.key}/answer", params={"error_code": "NO"})
    assert (await site.get("state"))["uncaught_errors"] == {"work": 1}
    retry = f"incidents/{instance.incidents[0].key}/retry"
    assert [(await site.http.post(retry)).status_code for _ in range(2)] == [200, 409]
    assert (await site.get("state"))["uncaught_errors"] == {}


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"[1]", 422), (b'{"a": NaN}', 422), (b'{"a": 1e999}', 422), (b"[" * 9999, 422), (b" " * 5_000_000, 413)],
    ids=["a list", "NaN", "too large a number", "too deep", "too long"],
)
async def test_bad_variables_start_nothing(site, body, status):
    answer = await site.http.post(f"models/{next(iter(site.engine.definitions))}/start", content=body)
    assert (answer.status_code, type(answer.json()["detail"]), len(site.engine.instances)) == (status, str, 0)


@pytest.mark.parametrize("path", ["instances/{}/cancel", "v2/process-instances/{}/cancellation"])
async def test_another_site_cannot_act(site, path):
    instance = site.engine.create_instance("child")
    for headers in ({"sec-fetch-site": "cross-site"}, {"origin": "http://other.test"}):
        assert (await site.http.post(path.format(instance.key), headers=headers)).status_code == 403
    assert instance.state == "ACTIVE"
    assert (await site.http.post(path.format(instance.key))).is_success


async def test_a_site_that_points_its_name_at_loopback_cannot_even_read(site):
    assert (await site.http.get("instances", headers={"host": "other.test"})).status_code == 403


def is_stuck(token):
    return bool(token.incidents) or any(map(is_stuck, token.children.values()))


@pytest.mark.parametrize("seed", range(5))
async def test_the_list_agrees_with_the_engine_whatever_happens(site, seed, monkeypatch):
    monkeypatch.setattr(limits, "FINISHED_INSTANCES_KEPT", 5)
    engine, chance = site.engine, random.Random(seed)
    for _ in range(150):
        jobs = [job for job in engine.jobs.values() if job.state == "ACTIVATABLE"]
        incidents = [incident for incident in engine.incidents.values() if incident.active]
        roots = [found for found in engine.instances.values() if found.state == "ACTIVE" and not found.caller]
        match chance.randrange(7):
            case 0 | 1 if jobs:
                engine.complete_job(chance.choice(jobs).key)
            case 2 if jobs:
                engine.fail_job(chance.choice(jobs).key)
            case 3 if incidents:
                await site.http.post(f"incidents/{chance.choice(incidents).key}/retry")
            case 4 if roots:
                engine.cancel_instance(chance.choice(roots).key)
            case 5:
                engine.create_instance(chance.choice(["child", "parent", "top"]))
            case _:
                listed, page = [], {"next": 2**62}
                while page["next"]:
                    page = await site.get("instances", limit=7, before=page["next"])
                    listed += [(int(row["key"]), row["state"]) for row in page["instances"]]
                newest_first = reversed(engine.instances.values())
                assert listed == [
                    (it.key, "incident" if is_stuck(it.root) else it.state.lower()) for it in newest_first
                ]
                assert sum(page["counts"].values()) == len(listed)
                assert engine.runtime.jobs.waiting["work"] == {job.key for job in jobs}
                for key, _ in listed[-3:]:
                    await site.get(f"instances/{key}")


async def test_a_refresh_does_no_more_work_with_many_instances_than_with_few(site):
    async def calls_in_a_refresh(more):
        keys = [site.engine.create_instance("child").key for _ in range(more)]
        paths, calls = ["state", "instances?process_id=child&limit=20", f"instances/{keys[0]}"], []
        for path in paths:
            await site.http.get(path)
        sys.setprofile(lambda *_: calls.append(None))
        try:
            for path in paths:
                await site.http.get(path)
        finally:
            sys.setprofile(None)
        return len(calls)

    few = await calls_in_a_refresh(21)
    assert await calls_in_a_refresh(3000) < few * 1.1


class Size(Enum):
    SMALL = "s"


class Part(BaseModel):
    name: Annotated[str, Field(min_length=10)]
    parts: list["Part"]
    parent: "Part | None"


class Claim(BaseModel):
    id: UUID
    day: date
    amount: Annotated[Decimal, Field(gt=100)]
    share: Annotated[float, Field(gt=0, lt=1)]
    count: Annotated[int, Field(le=-3)]
    currency: Annotated[str, Field(examples=["EUR"], pattern="^[A-Z]{3}$")]
    kind: Literal["theft", "fire"]
    size: Size
    place: tuple[float, str]
    part: Part
    prices: dict[str, int]
    note: str | None = None


def test_a_sample_is_valid_for_its_model():
    sample = sample_of(result_schema(TypeAdapter(Claim), None, camel=False))
    assert Claim.model_validate_json(json.dumps(sample)).model_fields_set == set(Claim.model_fields)
