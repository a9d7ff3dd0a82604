"""Conditional events, and the conditions of exclusive gateways."""

import pytest

from tests.conformance.cluster import Instance, deployed
from tests.conformance.zeebe.sources import ZeebeTest
from tests.support import bpmn as b

starts = ZeebeTest("ConditionalEvaluationTest", since=(8, 9))
boundaries = ZeebeTest("ConditionalBoundaryEventTriggerTest", since=(8, 9))
gateways = ZeebeTest("ExclusiveGatewayTest")


def deploy_start(cluster, condition, id="p"):
    answer = cluster.deploy(b.process(id, b.start_event("s", b.conditional(condition))))
    return deployed(answer, "processDefinition")[0]["processDefinitionKey"]


def evaluate(cluster, variables, key=None):
    """The instances that were started, by their definition's key. Other tests' processes may be among them."""
    answer = cluster.command("/conditionals/evaluation", variables=variables, processDefinitionKey=key)
    return {item["processDefinitionKey"]: Instance(cluster, item) for item in answer["processInstances"]}


@pytest.mark.parametrize(
    ("condition", "variables"),
    [
        starts.case("shouldEvaluateConditionalAndCreateProcessInstance", "=x > y", {"x": 2, "y": 1}),
        starts.case("shouldMatchConditionalWhenOneOfMultipleVariablesMatches", "=x > y", {"x": 2, "y": 1, "a": "b"}),
        starts.case("shouldEvaluateComplexConditionWithMultipleVariables", '=x = "a" and y > 1', {"x": "a", "y": 2}),
        starts.case("shouldEvaluateConditionWithNestedVariableAccess", "=order.total > 1", {"order": {"total": 2}}),
    ],
)
def test_true_condition_starts_an_instance(cluster, condition, variables):
    key = deploy_start(cluster, condition)
    evaluate(cluster, variables)[key].completes().has(**variables)


@pytest.mark.parametrize(
    ("condition", "variables"),
    [
        starts.case("shouldWriteEvaluatedEventWhenNoConditionalsMatch", "=false", {"x": 2}),
        starts.case("shouldNotMatchConditionalWithNonMatchingVariableName", "=x > y", {"a": 2}),
        starts.case("shouldNotMatchWhenConditionEvaluatesToFalse", "=x > 5", {"x": 2}),
    ],
)
def test_other_condition_starts_nothing(cluster, condition, variables):
    assert deploy_start(cluster, condition) not in evaluate(cluster, variables)


@starts.restates("shouldEvaluateMultipleMatchingConditionals", "shouldEvaluateSpecificProcessByKey")
def test_evaluation_reaches_every_process_or_the_named_one(cluster):
    first, second = deploy_start(cluster, "=x > 1"), deploy_start(cluster, "=x > 1", "q")
    assert evaluate(cluster, {"x": 2}).keys() >= {first, second}
    assert evaluate(cluster, {"x": 2}, first).keys() == {first}


@starts.restates("shouldRejectWhenProcessDefinitionKeyNotFound")
def test_evaluation_of_an_unknown_process_is_not_found(cluster):
    cluster.command("/conditionals/evaluation", 404, variables={}, processDefinitionKey="999999")


def on(id="on", condition="=x > 10", events=None, interrupting=True):
    return b.boundary(id, b.conditional(condition, events), interrupting=interrupting)


def set_local(instance, element_id, **variables):
    key = instance.one("element-instances", elementId=element_id)["elementInstanceKey"]
    instance.set(key, variables, local=True)


@boundaries.restates("shouldNotTriggerBoundaryOnSiblingTaskLocalVariableUpdate")
def test_boundary_does_not_see_another_tasks_variables(cluster):
    instance = cluster.run(b.parallel("g", b.service_task("a", boundaries=[on()]), b.service_task("other")))
    set_local(instance, "other", x=11)
    instance.waits_at("a", "other").never_reached("on")


@boundaries.restates("shouldTriggerBoundaryOnSubprocessScopeVariableUpdate")
def test_boundary_sees_its_activitys_variables(cluster):
    instance = cluster.run(b.sub_process("s", b.service_task("a"), boundaries=[on()])).waits_at("a")
    set_local(instance, "s", x=11)
    instance.completes().cut_short("s").passed("on")


@boundaries.restates("shouldTriggerBoundaryOnSubprocessWhenParentProcessVariableVisible")
def test_boundary_sees_the_variables_of_the_process(cluster):
    instance = cluster.run(b.sub_process("s", b.service_task("a"), boundaries=[on()])).waits_at("a")
    instance.set(instance.key, {"x": 11})
    instance.completes().cut_short("s").passed("on")


@boundaries.restates(
    "shouldNotTriggerBoundaryWhenNonFilteredVariableChanges",
    "shouldTriggerOnlyMatchingBoundary",
    "shouldOnlyTriggerBoundaryForExtractedVariableNames",
)
def test_condition_is_checked_only_when_a_variable_that_it_names_changes(cluster):
    catches = [on("on-x", interrupting=False), on("on-y", "=y > 10", interrupting=False)]
    instance = cluster.run(b.service_task("a", boundaries=catches)).waits_at("a")
    for variables in ({"other": 1}, {"x": 11}, {"y": 0}):
        instance.set(instance.key, variables)
    instance.waits_at("a").passed("on-x").never_reached("on-y")


@pytest.mark.parametrize(
    ("before", "waits_at"),
    [
        boundaries.case("shouldTriggerBoundaryOnCreateEventWhenVariableEventsCreate", {}, []),
        boundaries.case("shouldNotTriggerBoundaryOnUpdateEventWhenVariableEventsCreateOnly", {"x": 1}, ["a"]),
    ],
)
def test_filter_limits_the_changes_that_count(cluster, before, waits_at):
    instance = cluster.run(b.service_task("a", boundaries=[on(events="create")]), **before).waits_at("a")
    instance.set(instance.key, {"x": 11})
    instance.waits_at(*waits_at)


@gateways.restates("shouldJoinOnExclusiveGateway")
@pytest.mark.parametrize(("n", "taken", "skipped"), [(4, "a", "b"), (8, "b", "a")])
def test_exclusive_gateway_joins_either_way(cluster, n, taken, skipped):
    gateway = b.exclusive("g", b.when("=n < 5", b.task("a")), b.otherwise(b.task("b")))
    cluster.run(gateway, n=n).completes().passed(taken, "g-join").never_reached(skipped)


@gateways.restates("shouldSplitIfDefaultFlowIsDeclaredFirst")
def test_default_flow_may_come_first(cluster):
    gateway = b.exclusive("g", b.otherwise(b.end_event("a")), b.when("=n < 5", b.end_event("b")))
    cluster.run(gateway, n=10).completes().passed("a").never_reached("b")


@gateways.restates("shouldCreateDeploymentExclusiveGatewayWithDefaultFlow", "shouldNotEvaluateConditionOfDefaultFlow")
def test_condition_of_the_default_flow_is_not_evaluated(cluster):
    default = b.Branch((b.end_event("b"),), "=missing", default=True)
    cluster.run(b.exclusive("g", b.when("=false", b.end_event("a")), default)).completes().passed("b")
