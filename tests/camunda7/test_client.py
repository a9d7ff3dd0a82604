import asyncio
import enum
from datetime import date

import pytest

from fastapi_zeebe import (
    ConfigurationError,
    Conflict,
    EngineRejected,
    EngineUnavailable,
    Incident,
    NotFound,
    OutcomeUnknown,
    Unauthorized,
    ZeebeClient,
)
from fastapi_zeebe._client.backends.camunda7.queries import _SEARCHES
from tests.behaviour.site import eventually, open_site, rows
from tests.camunda7 import engine
from tests.camunda7.fixtures import need_engine
from tests.camunda7.models import for_camunda7
from tests.conformance.dmn import decisions, literal, table
from tests.support.bpmn import (
    call_activity,
    catch_event,
    message,
    parallel,
    process,
    receive_task,
    service_task,
    signal,
    start_event,
    task,
    user_task,
)

pytestmark = pytest.mark.anyio


async def test_a_restart_makes_no_new_version(site, tmp_path):
    path = tmp_path / "p.bpmn"
    path.write_text("\ufeff" + for_camunda7(process("p", task("a"))).replace("\n", "\r\n"), encoding="utf-8")
    for _ in range(2):
        async with site.replica(deploy=[path]):
            await site.deploy(id="other")
    [definition] = await rows(site.client.search_process_definitions(process_id="p"))
    assert [unchanged.key for unchanged in (await site.client.deploy(path)).processes] == [definition.key]
    path.write_text(for_camunda7(process("p", task("b"))))
    assert (await site.client.deploy(path)).processes[0].version == 2
    assert (await site.client.start_process("p", version=1)).process_definition_key == definition.key
    with pytest.raises(NotFound, match="version 3"):
        await site.client.start_process("p", version=3)


@pytest.mark.parametrize("name", ["p.xml", "P.BPMN", "bestellung-ä.bpmn"])
async def test_a_model_is_deployed_whatever_its_file_is_called(site, name):
    for _ in range(2):
        deployment = await site.client.deploy({name: for_camunda7(process("p", task("a")))})
        assert [(each.process_id, each.version) for each in deployment.processes] == [("p", 1)]


async def test_a_model_for_camunda_8_stops_start_up_by_name(site, tmp_path):
    (tmp_path / "p.bpmn").write_text(process("p", service_task("charge")))
    with pytest.raises(ConfigurationError, match=r"(?s)p\.bpmn.*Time To Live"):
        async with site.replica(deploy=[tmp_path / "p.bpmn"]):
            pass


async def test_replicas_that_start_together_all_deploy(site):
    # The engine cannot lock H2 for a deployment, so there they may make several equal versions.
    deployments = await asyncio.gather(*(site.deploy() for _ in range(8)))
    assert [each.processes[0].process_id for each in deployments] == ["p"] * 8


async def test_a_rollback_to_another_set_of_files_runs_its_own_model(site):
    old = {"p.bpmn": for_camunda7(process("p", task("old")))}
    new = {"p.bpmn": for_camunda7(process("p", task("new"))), "q.bpmn": for_camunda7(process("q", task("a")))}
    for files in (old, new, old, old):
        deployment = await site.client.deploy(files)
    assert deployment.processes[0].version == 3
    assert "old" in await site.passed(await site.start())


async def test_a_refused_deployment_says_why(site):
    model = for_camunda7(process("p", start_event("placed", message("placed"))))
    await site.client.deploy({"p.bpmn": model})
    for files, reason in [
        ({"a.bpmn": model, "b.bpmn": model}, "the same key 'p'"),
        ({"q.bpmn": model.replace('id="p"', 'id="q"')}, "already is a message event subscription"),
        ({"d.dmn": decisions(literal("d", "1"))}, r"d\.dmn"),
        ({"cut.bpmn": model[:300]}, "(?i)pars"),
    ]:
        with pytest.raises(EngineRejected, match=reason):
            await site.client.deploy(files)


@pytest.mark.parametrize("value", ["A1", "1", 1, 2**40, False, 1.5, [1], date(2027, 1, 2), "x" * 5000], ids=range(9))
async def test_variables_are_found_by_value(site, value):
    await site.deploy()
    key, _ = await site.start({"v": value}), await site.start({"v": "other"})
    assert [each.process_instance_key async for each in site.client.search_variables(name="v", value=value)] == [key]


async def test_a_deployment_is_deleted_only_without_running_instances(site):
    deployment = await site.deploy()
    key = await site.start()
    with pytest.raises(Conflict, match="running instances"):
        await site.client.delete_resource(deployment.key)
    await site.client.cancel_process(key)
    await site.client.delete_resource(deployment.key)
    with pytest.raises(NotFound, match="no such process"):
        await site.start()


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.cancel_process("a b?"),
        lambda client: client.delete_resource("x"),
        lambda client: client.complete_job("x"),
        lambda client: client.throw_error("x", "CODE"),
        lambda client: client.update_job("x", retries=1),
        lambda client: client.complete_user_task("x"),
        lambda client: client.resolve_incident("x"),
        lambda client: client.set_variables("x", {"a": 1}),
        lambda client: client.evaluate_decision("x"),
        lambda client: client.correlate_message("x", "y"),
    ],
)
async def test_what_does_not_exist_is_not_found(site, call):
    with pytest.raises(NotFound):
        await call(site.client)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda client: client.start_process("p", tags=["a"]), "tags"),
        (lambda client: client.complete_user_task("x", action="approve"), "action"),
        (lambda client: rows(client.search_jobs(colour="red")), "'colour'"),
        (lambda client: rows(client.search_jobs(sort="retries")), "sorting jobs by 'retries'"),
        (lambda client: client.upload_document(b"x"), "document store"),
        (lambda client: client.read_document({"documentId": "d"}), "document store"),
        (lambda client: client.assign_user_task("1", "kim", action="claim"), "action"),
        (lambda client: rows(client.search_jobs(type={"$in": ["a"]})), "operators"),
        (lambda client: rows(client.search_incidents(state="RESOLVED")), "ACTIVE"),
    ],
)
async def test_a_call_with_no_counterpart_says_so(site, call, named):
    with pytest.raises(ConfigurationError, match=f"no counterpart.*{named}"):
        await call(site.client)


async def test_a_refusal_quotes_no_value(site):
    await site.deploy(user_task("wait"), wait={"priority": "${card}"})
    for variables, options in [({"card": "4111 x"}, {}), ({"card": "1"}, {"business_id": "4111" * 100})]:
        with pytest.raises(EngineRejected) as refusal:
            await site.start(variables, **options)
        assert "4111" not in repr(vars(refusal.value)) + str(refusal.value)
    assert "too long" in str(refusal.value)


async def test_waiting_for_an_instance_that_does_not_end(site):
    await site.deploy()
    with pytest.raises(OutcomeUnknown, match="runs on") as unknown:
        await site.client.start_process_and_wait("p", timeout=0.2)
    await site.client.cancel_process(await site.client.find_process(unknown.value.start_id))
    waiting = asyncio.create_task(site.client.start_process_and_wait("p"))
    [instance] = await eventually(lambda: rows(site.client.search_process_instances(state="ACTIVE")))
    await site.client.cancel_process(instance.key)
    with pytest.raises(Conflict, match="cancelled"):
        await waiting


async def test_a_start_is_found_whether_it_runs_or_has_ended(site):
    await site.deploy(task("quick"), id="child")
    await site.deploy(call_activity("call", "child"), user_task("wait"))
    started = {name: await site.start(start_id=name) for name in ("runs", "completed", "cancelled")}
    started["at once"] = (await site.client.start_process("child", start_id="at once")).key
    await site.client.cancel_process(started["cancelled"])
    [waiting] = await rows(site.client.search_user_tasks(process_instance_key=started["completed"]))
    await site.client.complete_user_task(waiting.key)
    assert {name: await site.client.find_process(name) for name in started} == started
    assert await site.client.find_process("never") is None
    assert await site.client.for_tenant("red").find_process("runs") is None


@pytest.mark.timeout(240)
async def test_an_engine_without_history_never_says_that_a_start_was_not_applied():
    need_engine()
    with engine.started({"camunda.bpm.history-level": "none"}) as (address, _):
        async with open_site(for_camunda7, api="camunda7", rest_address=address) as site:
            await site.deploy()
            key = await site.start(start_id="s")
            assert await site.client.find_process("s") == key
            await site.client.cancel_process(key)
            with pytest.raises(ConfigurationError, match="history level"):
                await site.client.find_process("s")
            with pytest.raises(OutcomeUnknown, match="history"):
                await site.client.start_process_and_wait("p")
            assert await rows(site.client.search_user_tasks()) == []


async def test_a_history_with_no_start_in_it_yet_is_told_from_none(site):
    assert await site.client.find_process("never") is None
    assert await rows(site.client.search_user_tasks()) == []


async def test_a_message_goes_by_business_id_and_is_never_dropped_silently(site):
    await site.deploy(catch_event("paid", message("paid")))
    first, _ = await site.start(business_id="A1"), await site.start(business_id="A2")
    sent = await site.client.publish_message("paid", "A1", {"amount": 9})
    assert (sent.process_instance_key, (await site.variables(first))["amount"]) == (first, 9)
    for client, key in [(site.client, "A1"), (site.client, ""), (site.client.for_tenant("red"), "A2")]:
        with pytest.raises(NotFound, match="keeps no message"):
            await client.publish_message("paid", key, time_to_live=0)
    [subscription] = await rows(site.client.search_message_subscriptions(message_name="paid"))
    assert subscription.element_id == "paid"
    await site.start(business_id="A2")
    with pytest.raises(Conflict, match="several"):
        await site.client.correlate_message("paid", "A2")


async def test_a_message_waits_a_moment_for_its_instance(site):
    await site.deploy(catch_event("paid", message("paid")))
    early = asyncio.create_task(site.client.publish_message("paid", "A1"))
    await asyncio.sleep(0.2)
    assert await site.start(business_id="A1") == (await early).process_instance_key


@pytest.mark.parametrize("key", ["", "A1"])
async def test_a_message_starts_an_instance(site, key):
    await site.deploy(start_event("placed", message("placed")), task("a"))
    started = await site.client.correlate_message("placed", key)
    [instance] = await rows(site.client.search_process_instances(process_id="p"))
    assert (instance.key, instance.business_id) == (started.process_instance_key, key or None)


async def test_a_signal_reaches_its_tenant_only(site):
    red = site.client.for_tenant("red")
    for tenant in ("<default>", "red"):
        await site.deploy(catch_event("go", signal("go")), tenant=tenant)
    plain, _ = await site.start(), await red.start_process("p")
    await red.broadcast_signal("go", {"lap": 1})
    assert [each.state async for each in red.search_process_instances()] == ["COMPLETED"]
    assert [each.state async for each in site.client.search_process_instances()] == ["ACTIVE"]
    await site.client.broadcast_signal("go", {"lap": 2})
    assert (await site.variables(plain))["lap"] == 2
    assert [each.value async for each in site.client.search_variables(name="lap", value=1, tenant_id=None)] == [1]


async def test_user_tasks_and_variables(site):
    await site.deploy(user_task("review"), service_task("work"), review={"assignee": "kim"})
    key = await site.start()
    [review] = await rows(site.client.search_user_tasks(assignee="kim", state="CREATED", process_id="p"))
    assert (review.element_id, review.process_instance_key) == ("review", key)
    await site.client.complete_user_task(review.key, {"approved": True})
    [element] = await rows(site.client.search_element_instances(process_instance_key=key, state="ACTIVE"))
    await site.client.set_variables(element.key, {"mine": 1}, local=True)
    await site.client.set_variables(element.key, {"ours": 2})
    assert [each.name async for each in site.client.search_variables(scope_key=element.key)] == ["mine"]
    in_instance = (await site.rest.get(f"/execution/{key}/localVariables")).json()
    assert in_instance.keys() & {"approved", "mine", "ours"} == {"approved", "ours"}


async def test_an_incident_is_resolved_through_its_copy_in_the_caller(site):
    @site.jobs.job("work")
    async def work():
        raise Incident("x" * 1000)

    await site.deploy(id="child")
    copy = await site.run_to_incident({}, call_activity("call", "child"))
    assert len(await rows(site.client.search_process_instances(has_incident=True))) == 2
    [job] = await rows(site.client.search_jobs(state="FAILED"))
    assert (await site.rest.get(f"/external-task/{job.key}/errorDetails")).text == "x" * 1000
    await site.client.resolve_incident(copy.key)
    assert await rows(site.client.search_incidents()) == []
    assert len(await rows(site.client.search_process_instances(has_incident=False))) == 2


async def test_a_search_misses_no_row_while_its_caller_removes_them(site):
    await site.deploy()
    started = {await site.start() for _ in range(230)}
    assert sorted(job.process_instance_key for job in await rows(site.client.search_jobs())) == sorted(started)
    cancelled = []
    async for instance in site.client.search_process_instances(state="ACTIVE"):
        await site.client.cancel_process(instance.key)
        cancelled.append(instance.key)
    assert sorted(cancelled) == sorted(started)
    assert len(await rows(site.client.search_process_instances(state="TERMINATED"))) == 230


RULES = [("> 1", "10"), ("> 2", "20")]


@pytest.mark.parametrize(
    ("decision", "size", "output"),
    [
        (table("d", ["size"], RULES, policy="FIRST"), 3, 10),
        (table("d", ["size"], RULES, policy="FIRST"), 0, None),
        (table("d", ["size"], RULES, policy="COLLECT"), 2, [10]),
        (table("d", ["size"], RULES, policy="COLLECT", aggregation="SUM"), 3, 30),
        (table("d", ["size"], [("-", "1", '"b"')], outputs=("x", "y")), 0, {"x": 1, "y": "b"}),
        (literal("d", "size * 2"), 4, 8),
    ],
)
async def test_a_decision_has_the_shape_that_camunda_8_gives(site, decision, size, output):
    time_to_live = 'xmlns:c="http://camunda.org/schema/1.0/dmn" c:historyTimeToLive="1"'
    await site.client.deploy({"d.dmn": decisions(decision).replace("<decision ", f"<decision {time_to_live} ")})
    assert (await site.client.evaluate_decision("d", {"size": size})).output == output


async def test_basic_auth_and_the_address(site):
    origin = site.settings["rest_address"].removesuffix("/engine-rest")
    settings = {"api": "camunda7", "rest_address": origin, "basic_auth_username": engine.USER}
    site.jobs.job("work")(lambda: {"done": True})
    assert await site.run(**settings, basic_auth_password=engine.PASSWORD) == {"done": True}
    async with ZeebeClient(**settings | {"basic_auth_username": "nobody"}, basic_auth_password="wrong") as client:
        with pytest.raises(Unauthorized):
            await client.topology()
    async with ZeebeClient(api="camunda7", rest_address=f"{origin}/elsewhere") as client:
        with pytest.raises(EngineUnavailable, match="rest_address"):
            await client.complete_job("x")


async def test_enums_false_flags_and_candidates_mean_what_they_do_on_camunda_8(site):
    ids = enum.Enum("Ids", {"LOAN": "p"}, type=str)
    model = for_camunda7(process("p", user_task("u")), u={"assignee": "kim", "candidateGroups": "sales"})
    await site.client.deploy({"p.bpmn": model})
    instance = await site.client.start_process(ids.LOAN)
    assert await rows(site.client.search_process_definitions(process_id=ids.LOAN, is_latest_version=False))
    found = await rows(site.client.search_user_tasks(candidate_group="sales", assignee="kim"))
    assert [each.process_instance_key for each in found] == [instance.key]


@pytest.mark.parametrize("kind", sorted(_SEARCHES))
async def test_the_engine_takes_every_sort_field(site, kind):
    await site.deploy(parallel("fork", service_task("work"), user_task("u"), receive_task("r", message("m"))))
    for _ in range(2):
        await site.start({"v": 1})
        await site.client.fail_job((await site.client.search_jobs(state="CREATED").first()).key, retries=0)
    await site.deploy(id="other")
    search = getattr(site.client, f"search_{kind.replace('-', '_')}")
    for field in _SEARCHES[kind].sorts:
        page = await search(sort=f"-{field}").page(limit=1)
        everything = [row async for row in search(sort=f"-{field}")]
        values = [value for row in everything if (value := getattr(row, field)) is not None]
        assert (page.items, page.total, bool(page.next)) == (everything[:1], len(everything), True)
        assert values == sorted(values, reverse=True)


async def test_conditions_and_any_other_request(site):
    start = '<bpmn:conditionalEventDefinition><bpmn:condition xsi:type="bpmn:tFormalExpression">${size > 1}'
    model = f"""<bpmn:definitions xmlns:bpmn="http://www.omg.org/spec/BPMN/20100524/MODEL" targetNamespace="t"
        xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xmlns:c="http://camunda.org/schema/1.0/bpmn">
        <bpmn:process id="p" isExecutable="true" c:historyTimeToLive="1"><bpmn:startEvent id="s">
        {start}</bpmn:condition></bpmn:conditionalEventDefinition></bpmn:startEvent>
        </bpmn:process></bpmn:definitions>"""
    await site.client.deploy({"p.bpmn": model})
    assert await site.client.evaluate_conditions({"size": 1}) == []
    [key] = await site.client.evaluate_conditions({"size": 2})
    count = await site.client.request("GET", "/history/process-instance/count", params={"processInstanceId": key})
    assert count == {"count": 1}
