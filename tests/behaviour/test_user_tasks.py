"""A task inbox: listing, reading, claiming and changing user tasks."""

import asyncio
import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from pydantic import BaseModel

from fastapi_zeebe import InvalidCursor, InvalidVariables, NotFound
from tests.support.bpmn import parallel, process, service_task, start_event, user_task, xml

pytestmark = pytest.mark.anyio

SCHEMA = {"id": "review-form", "type": "default", "components": [{"type": "textfield", "key": "note", "label": "Ä"}]}


class Review(BaseModel):
    order_id: str


async def open_task(site, variables=None, **options):
    await site.deploy(user_task("review", **options), service_task("work"))
    key = await site.start(variables)
    return await site.client.search_user_tasks(process_instance_key=key).first(wait=5)


async def test_a_task_has_typed_fields(site):
    before = datetime.now(UTC) - timedelta(seconds=1)
    found = await open_task(site, name="Review", groups="sales,support", users="kim", priority=70)
    task = await site.client.get_user_task(found.key)
    assert task.model_dump() == found.model_dump()
    assert (task.name, task.element_id, task.process_id, task.state) == ("Review", "review", "p", "CREATED")
    assert (task.candidate_groups, task.candidate_users, task.priority) == (["sales", "support"], ["kim"], 70)
    assert (task.assignee, task.due_date) == (None, None)
    assert before <= task.creation_date <= datetime.now(UTC)
    assert task.raw
    assert "raw" not in task.model_dump()


async def test_only_one_of_several_claims_wins(site):
    task = await open_task(site)
    people = ["ann", "bob", "cy"]
    claims = [site.client.assign_user_task(task.key, person) for person in people]
    results = await asyncio.gather(*claims, return_exceptions=True)
    assert sorted(type(result).__name__ for result in results) == ["Conflict", "Conflict", "NoneType"]
    holder = (await site.client.get_user_task(task.key)).assignee
    assert holder == people[results.index(None)]
    await site.client.assign_user_task(task.key, holder)  # A second click is no error.

    await site.client.assign_user_task(task.key, "boss", override=True)
    assert (await site.client.get_user_task(task.key)).assignee == "boss"
    await site.client.unassign_user_task(task.key)
    assert (await site.client.get_user_task(task.key)).assignee is None


async def test_an_update_changes_only_what_it_names(site):
    key = (await open_task(site, name="Review", assignee="kim", groups="sales", users="ann", priority=10)).key
    due = datetime(2030, 5, 6, 7, 8, 9, tzinfo=timezone(timedelta(hours=2)))
    await site.client.update_user_task(key, due_date=due, follow_up_date=due, candidate_groups=["audit", "legal"])
    await site.client.update_user_task(key, priority=0, follow_up_date=None)
    task = await site.client.get_user_task(key)
    assert (task.due_date, task.follow_up_date, task.priority) == (due, None, 0)
    assert (task.name, task.assignee) == ("Review", "kim")
    assert (task.candidate_groups, task.candidate_users) == (["audit", "legal"], ["ann"])
    await site.client.update_user_task(key, candidate_users=[])
    assert (await site.client.get_user_task(key)).candidate_users == []


@pytest.mark.parametrize("which", ["completed", "unknown", "malformed"])
async def test_a_task_that_is_not_open_is_not_found(site, which):
    client, key = site.client, {"unknown": "123456789", "malformed": "../x y"}.get(which)
    if key is None:
        key = (await open_task(site)).key
        await client.complete_user_task(key)
        task = await client.get_user_task(key)
        assert (task.state, task.completion_date is None) == ("COMPLETED", False)
    calls = [
        lambda: client.complete_user_task(key),
        lambda: client.assign_user_task(key, "kim"),
        lambda: client.assign_user_task(key, "kim", override=True),
        lambda: client.unassign_user_task(key),
        lambda: client.update_user_task(key, priority=1),
    ]
    if which != "completed":
        reads = client.get_user_task, client.get_user_task_form, client.get_user_task_variables
        calls += [lambda read=read: read(key, wait=0) for read in reads]
    for call in calls:
        with pytest.raises(NotFound) as caught:
            await call()
        assert caught.value.subject == "user task"


async def test_a_task_sees_its_own_variables_before_the_instances(site):
    variables = {"orderId": "A1", "note": "outer", "long": "x" * 20_000}
    task = await open_task(site, variables, inputs={"note": "inner"})
    assert await site.client.get_user_task_variables(task.key) == variables | {"note": "inner"}
    assert await site.client.get_user_task_variables(task.key, model=Review) == Review(order_id="A1")

    await site.client.set_variables(task.process_instance_key, {"orderId": 1})
    with pytest.raises(InvalidVariables, match="orderId"):
        await site.client.get_user_task_variables(task.key, model=Review)


async def test_forms(site):
    assert await site.client.get_user_task_form((await open_task(site)).key) is None
    assert await site.client.get_start_form("p") is None

    start, review = start_event("start"), user_task("review")
    for node in (start, review):
        node.extensions.append(xml("zeebe:formDefinition", formId="review-form"))
    await site.client.deploy({"review.form": json.dumps(SCHEMA), "p.bpmn": site.dialect(process("p", start, review))})
    task = await site.client.search_user_tasks(process_instance_key=await site.start()).first(wait=5)
    for form in (await site.client.get_user_task_form(task.key), await site.client.get_start_form("p")):
        assert (form.form_id, form.schema) == ("review-form", SCHEMA)
    assert await site.client.get_start_form("p", version=1) is None
    with pytest.raises(NotFound, match="version 9 of process 'p' is not deployed"):
        await site.client.get_start_form("p", version=9, wait=0)


@pytest.mark.parametrize("limit", [1, 2, 4, 6, 7])
async def test_pages_give_each_task_once_in_order(site, limit):
    priorities = [10, 90, 50, 50, 50, 70]
    tasks = [user_task(f"t{index}", groups="sales", priority=priority) for index, priority in enumerate(priorities)]
    await site.deploy(parallel("fork", *tasks, user_task("other", groups="legal")), parallel("join"))
    await site.start()
    inbox = site.client.search_user_tasks(candidate_group="sales", state="CREATED", sort="-priority")
    pages = [await inbox.page(limit=limit)]
    while pages[-1].next:
        pages.append(await inbox.page(limit=limit, after=pages[-1].next))
    listed = [task for page in pages for task in page.items]
    assert [task.priority for task in listed] == sorted(priorities, reverse=True)
    assert len({task.key for task in listed}) == 6
    assert len(pages) == -(-6 // limit)
    assert {page.total for page in pages} == {6}
    assert [task.key async for task in inbox] == [task.key for task in listed]
    assert (await inbox.first()).priority == 90


async def test_a_cursor_belongs_to_its_order(site):
    await site.deploy(parallel("fork", user_task("a"), user_task("b")), parallel("join"))
    await site.start()
    cursor = (await site.client.search_user_tasks(sort="priority").page(limit=1)).next
    with pytest.raises(InvalidCursor):
        await site.client.search_user_tasks(sort="-priority").page(after=cursor)
    assert (await site.client.search_user_tasks(assignee="kim", sort="priority").page(after=cursor)).items == []
