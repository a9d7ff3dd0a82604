"""Deployments, versions, deletion, and starting instances."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conformance.cluster import Instance, deployed
from tests.conformance.dmn import decisions, literal
from tests.conformance.pages import follows
from tests.support.bpmn import (
    call_activity,
    definitions,
    element,
    message,
    multi_instance,
    process,
    process_element,
    service_task,
    signal,
    start_event,
    sub_process,
    task,
    timer,
)


def version(cluster, *row):
    [definition] = deployed(cluster.deploy(process("p", *row)), "processDefinition")
    return definition


def delete(cluster, definition, status=(200, 204)):
    cluster.call(f"/resources/{definition['processDefinitionKey']}/deletion", {}, status)


@follows("gateway-service")
def test_deployment_lists_each_resource(cluster):
    answer = cluster.deploy(definitions(process_element("one"), process_element("two")), decisions(literal("d", "1")))
    processes = deployed(answer, "processDefinition")
    assert sorted(each["processDefinitionId"] for each in processes) == [cluster.name("one"), cluster.name("two")]
    assert {(each["processDefinitionVersion"], each["resourceName"]) for each in processes} == {(1, "model-0.bpmn")}
    [decision], [graph] = deployed(answer, "decisionDefinition"), deployed(answer, "decisionRequirements")
    assert decision["decisionRequirementsKey"] == graph["decisionRequirementsKey"]


@follows("gateway-service")
def test_only_a_change_makes_a_new_version(cluster):
    first, same, changed, back = (version(cluster, task(id)) for id in "aaba")
    assert same == first
    assert [each["processDefinitionVersion"] for each in (first, changed, back)] == [1, 2, 3]


@follows("gateway-service")
def test_deployment_is_atomic(cluster):
    cluster.deploy(process("good"), process("bad", element("serviceTask", "a")), status=400)
    cluster.create("good", status=404)


@follows("gateway-service")
@pytest.mark.parametrize("name", ["broken.bpmn", "broken.dmn", "broken.form"])
def test_unreadable_resource_is_refused_by_name(cluster, name):
    assert name in cluster.deploy_files({name: "<unclosed"}, status=400)["detail"]


@follows("gateway-service")
def test_one_process_id_twice_in_a_deployment_is_refused(cluster):
    cluster.deploy(process("p", task("a")), process("p", task("b")), status=400)


@follows("gateway-service")
def test_process_that_is_not_executable_is_left_out(cluster):
    answer = cluster.deploy(definitions(process_element("p"), process_element("sketch", executable=False)))
    assert len(deployed(answer, "processDefinition")) == 1
    cluster.deploy(process("sketch", executable=False), status=400)


@follows("gateway-service")
def test_instance_starts_by_latest_version_or_by_version_or_by_key(cluster):
    first, _ = version(cluster, task("a")), version(cluster, task("b"))
    answers = [
        cluster.create(),
        cluster.create(processDefinitionVersion=-1),
        cluster.create(processDefinitionVersion=1),
        cluster.command("/process-instances", processDefinitionKey=first["processDefinitionKey"]),
    ]
    assert [answer["processDefinitionVersion"] for answer in answers] == [2, 2, 1, 1]
    cluster.create(status=404, processDefinitionVersion=3)


@follows("gateway-service")
def test_running_instance_keeps_its_version(cluster):
    instance = cluster.run(service_task("a"), task("old"))
    version(cluster, service_task("a"), task("new"))
    cluster.work("a")
    instance.completes().passed("old")


@follows("gateway-service")
def test_process_without_a_none_start_event_cannot_be_started(cluster):
    version(cluster, start_event("on", message("m")))
    cluster.create(status=409)


@follows("process-instance-creation")
@pytest.mark.parametrize(("names", "returned"), [(None, {"n": 1, "out": 2}), (["out"], {"out": 2})])
def test_awaited_start_returns_the_variables(cluster, names, returned):
    version(cluster, service_task("a", inputs={"local": "=1"}))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(cluster.create, variables={"n": 1}, awaitCompletion=True, fetchVariables=names)
        cluster.work("a", out=2)
        assert call.result()["variables"] == returned


@follows("process-instance-creation")
def test_awaited_start_that_times_out_leaves_the_instance_running(cluster):
    version(cluster, service_task("a"))
    cluster.create(status=504, awaitCompletion=True, requestTimeout=100)
    cluster.instances("p", 1)[0].waits_at("a")


@follows("process-instance-creation")
def test_start_instructions_begin_before_the_named_elements(cluster):
    inner = service_task("b", inputs={"twice": "=n * 2"})
    version(cluster, service_task("a"), sub_process("s", service_task("skipped"), inner), service_task("c"))
    instructions = [{"elementId": id} for id in ("b", "c", "c")]
    instance = Instance(cluster, cluster.create(variables={"n": 2}, startInstructions=instructions))
    instance.waits_at("b", "c", "c").never_reached("p-start", "a", "skipped")
    assert cluster.work("b").variables["twice"] == 4
    instance.waits_at("c", "c", "c")


@follows("process-instance-creation")
@pytest.mark.parametrize("id", ["nowhere", "p-flow-1", "looped"])
def test_start_instruction_for_an_unfit_element_is_refused(cluster, id):
    version(cluster, sub_process("s", task("looped"), loop=multi_instance("=[1]")))
    cluster.create(status=400, startInstructions=[{"elementId": id}])


@follows("process-instance-creation")
def test_runtime_instruction_ends_the_instance_after_an_element(cluster):
    version(cluster, task("a"), service_task("b"))
    answer = cluster.create(runtimeInstructions=[{"type": "TERMINATE_PROCESS_INSTANCE", "afterElementId": "a"}])
    Instance(cluster, answer).is_in("TERMINATED").passed("a").never_reached("b")


@follows("process-instance-creation")
def test_tags_reach_jobs_and_have_a_format(cluster):
    version(cluster, service_task("a"))
    cluster.create(tags=["region:eu"])
    assert cluster.job("a")["tags"] == ["region:eu"]
    cluster.create(status=400, tags=["1st"])


@follows("process-instance-creation", since=(8, 9))
def test_business_id_reaches_children_and_searches(cluster):
    cluster.deploy(process("p", call_activity("call", "child")), process("child", service_task("a")))
    id = cluster.name("order")
    instance = Instance(cluster, cluster.create(businessId=id))
    assert instance.fields["businessId"] == instance.child().fields["businessId"] == id
    cluster.sees(lambda: len(cluster.search("process-instances", businessId=id)), 2)
    cluster.create(status=400, businessId="x" * 257)


@follows("resource-deletion")
def test_deleting_the_latest_version_restores_the_one_before_and_never_reuses_its_number(cluster):
    version(cluster, task("a"))
    second = version(cluster, task("b"))
    delete(cluster, second)
    cluster.instances("p", 0)
    assert cluster.create()["processDefinitionVersion"] == 1
    cluster.create(status=404, processDefinitionVersion=2)
    delete(cluster, second, 404)
    assert version(cluster, task("c"))["processDefinitionVersion"] == 3


@follows("resource-deletion")
def test_deleting_the_latest_version_revives_earlier_start_events(cluster, clock):
    starts = [start_event("m", message("m")), start_event("s", signal("s")), start_event("t", timer(cycle="R1/PT1H"))]
    version(cluster, *starts)
    delete(cluster, version(cluster, task("a")))
    cluster.instances("p", 0)
    cluster.send("m", "")
    cluster.broadcast("s")
    clock.advance(hours=1)
    cluster.instances("p", 3)


@follows("resource-deletion", since=(8, 10))
def test_deleted_definition_starts_nothing_new_while_its_instances_finish(cluster):
    instance = cluster.run(service_task("a"), task("after")).waits_at("a")
    delete(cluster, instance.fields)
    cluster.instances("p", 1)
    cluster.create(status=404)
    cluster.work("a")
    instance.completes().passed("after")


@follows("resource-deletion")
def test_deleting_a_graph_deletes_its_decisions(cluster):
    [graph] = deployed(cluster.deploy(decisions(literal("d", "1"))), "decisionRequirements")
    cluster.call(f"/resources/{graph['decisionRequirementsKey']}/deletion", {}, (200, 204))
    cluster.instances("p", 0)
    cluster.evaluate("d", status=404)
