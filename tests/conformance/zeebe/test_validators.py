"""Models that Zeebe's validators take or refuse."""

import pytest

from tests.conformance.zeebe.sources import ZeebeTest
from tests.support import bpmn as b

loops = ZeebeTest("StraightThroughProcessingLoopValidationTest").case
ad_hoc = ZeebeTest("AdHocSubProcessValidatorTest", since=(8, 9)).case
rules = ZeebeTest("BusinessRuleTaskValidatorTest").case
scripts = ZeebeTest("ZeebeScriptTaskValidatorTest").case
compensation = ZeebeTest("CompensationEventValidationTest").case
escalation = ZeebeTest("ZeebeEscalationValidationTest").case
listeners = ZeebeTest("ZeebeExecutionListenersValidationTest").case
task_listeners = ZeebeTest("ZeebeTaskListenersValidationTest").case
links = ZeebeTest("ZeebeLinkEventValidationTest").case
resources = ZeebeTest("ZeebeLinkedResourcesValidationTest").case


def loop(*row):
    return [*row, b.goto(row[0].id)]


def undoable():
    return b.user_task("a", undo=b.user_task("undo"))


def undo(activity=None):
    return b.throw_event("throw", b.compensation(activity))


def on_error(*row):
    return b.event_sub_process("e", b.start_event("on", b.error()), *row)


def on_escalation(id, code=None):
    return b.event_sub_process(id, b.start_event(f"{id}-start", b.escalation(code), interrupting=False))


def calling(*codes):
    catches = [b.boundary(f"on-{n}", b.escalation(code)) for n, code in enumerate(codes)]
    return b.call_activity("call", "child", boundaries=catches)


def jump(name, id="jump"):
    return b.throw_event(id, b.link(name))


def land(name, id="land"):
    return b.catch_event(id, b.link(name))


def linking(**attributes):
    links = b.xml("zeebe:linkedResources", b.xml("zeebe:linkedResource", resourceType="RPA", **attributes))
    return b.element("serviceTask", "a", links, type="a")


TWICE = b.multi_instance("=[1, 2]")
SIGNAL = b.signal("go")
ONE_WAY_WAITS = b.exclusive("fork", b.when("=true", b.user_task("u")), b.otherwise(b.task("inner")))
NESTED_LOOP = [
    b.user_task("first"),
    b.task("a"),
    b.parallel("fork", [b.user_task("aside"), b.end_event("done")], b.manual_task("b")),
    b.exclusive("again", b.when("=true", b.goto("a")), b.otherwise(b.goto("first"))),
]
TASK_EVENTS = ["creating", "assigning", "updating", "completing", "canceling"]
OLD_TASK_EVENTS = ["create", "assignment", "update", "complete", "cancel"]

REFUSED = [
    loops("shouldRejectDeploymentWithSimpleUndefinedTaskLoop", loop(b.task("a"), b.task("b"))),
    loops("shouldRejectDeploymentWithSimpleManualTaskLoop", loop(b.manual_task("a"), b.manual_task("b"))),
    loops("shouldRejectDeploymentWithSimpleIntermediateThrowEventLoop", loop(b.throw_event("a"), b.throw_event("b"))),
    loops("shouldRejectDeploymentWithComplexStraightThroughProcessingLoop", NESTED_LOOP),
    loops(
        "shouldRejectDeploymentWithStraightThroughProcessingLoopNotStartingAtFirstElement",
        [b.task("a"), b.task("b"), *loop(b.task("c"), b.task("d"))],
    ),
    loops("shouldRejectDeploymentWithSubProcessAsPartOfLoop", loop(b.task("a"), b.sub_process("s", ONE_WAY_WAITS))),
    loops("shouldRejectDeploymentWithMultiInstanceAsPartOfLoop", loop(b.task("a"), b.task("b", loop=TWICE))),
    loops("shouldRejectDeploymentWithCallActivityCallingItselfWithoutOtherElements", [b.call_activity("a", "p")]),
    loops("shouldRejectDeploymentWithMultiInstanceCallActivityCallingItself", [b.call_activity("a", "p", loop=TWICE)]),
    ad_hoc("withNoActivity", [b.ad_hoc("h")]),
    ad_hoc("withStartEvent", [b.ad_hoc("h", b.start_event("s"))]),
    ad_hoc("withEndEvent", [b.ad_hoc("h", b.end_event("e"))]),
    rules("emptyDecisionId", [b.business_rule_task("a", "")]),
    rules("emptyResultVariable", [b.business_rule_task("a", "d", "")]),
    rules("invalidBindingType", [b.business_rule_task("a", "d", binding="foo")]),
    rules("emptyVersionTagForBindingTypeVersionTag", [b.business_rule_task("a", "d", binding="versionTag")]),
    rules("notEmptyVersionTagForWrongBindingType", [b.business_rule_task("a", "d", binding="latest", version_tag="v")]),
    rules("emptyJobType", [b.business_rule_task("a", type="")]),
    rules("noCalledDecisionAndTaskDefinitionExtension", [b.business_rule_task("a")]),
    rules("bothCalledDecisionAndTaskDefinitionExtension", [b.business_rule_task("a", "d", type="t")]),
    scripts("emptyExpression", [b.script_task("a", "")]),
    scripts("emptyResultVariable", [b.script_task("a", "=true", "")]),
    scripts("emptyJobType", [b.script_task("a", type="")]),
    scripts("noExpressionAndTaskDefinitionExtension", [b.script_task("a")]),
    scripts("bothExpressionAndTaskDefinitionExtension", [b.script_task("a", "=true", type="t")]),
    compensation("activityRefNonExisting", [undo("nowhere")]),
    compensation("activityRefToNonCompensationHandler", [b.user_task("a"), undo("a")]),
    compensation("activityRefToActivityOutOfScope", [b.sub_process("s", undoable()), undo("a")]),
    compensation("activityRefFromEventSubprocessOutOfScope", [b.sub_process("s", undoable()), on_error(undo("a"))]),
    escalation(
        "verifyEscalationBoundaryEventOnlyAllowAttachingToSubProcessOrCallActivity",
        [b.service_task("a", boundaries=[b.boundary("on", b.escalation("X"))])],
    ),
    escalation("verifyMultipleEscalationBoundaryEventsWithoutEscalationCode", [calling(None, None)]),
    escalation("verifyMultipleEscalationBoundaryEventsWithSameEscalationCode", [calling("X", "X")]),
    escalation(
        "verifyMultipleEscalationEventSubprocessWithoutEscalationCode",
        [b.sub_process("s", on_escalation("a"), on_escalation("b"))],
    ),
    escalation(
        "verifyMultipleEscalationEventSubprocessWithSameEscalationCode",
        [on_escalation("a", "X"), on_escalation("b", "X")],
    ),
    escalation("verifyMissingEscalationRefOnIntermediateThrowingEscalationEvent", [b.throw_event("t", b.escalation())]),
    escalation(
        "verifyMissingEscalationCodeOnIntermediateThrowingEscalationEvent", [b.throw_event("t", b.escalation(""))]
    ),
    escalation("verifyMissingEscalationRefOnEscalationEndEvent", [b.end_event("e", b.escalation())]),
    escalation("verifyMissingEscalationCodeOnEscalationEndEvent", [b.end_event("e", b.escalation(""))]),
    listeners("testJobTypeNotDefined", [b.service_task("a", listeners=[("start", None)])]),
    listeners("testEventTypeNotDefined", [b.service_task("a", listeners=[(None, "l")])]),
    listeners(
        "testExecutionListenersWithTheSameEventTypeAndJobType", [b.service_task("a", listeners=[("start", "l")] * 2)]
    ),
    task_listeners("testTaskListenerTypeNotDefined", [b.user_task("a", task_listeners=[("completing", None)])]),
    task_listeners("testEventTypeNotDefined", [b.user_task("a", task_listeners=[(None, "l")])]),
    task_listeners(
        "shouldRejectDeploymentOfProcessWithTaskListenerOnUserTaskWithJobWorkerImplementation",
        [b.user_task("a", job_based=True, task_listeners=[("completing", "l")])],
    ),
    links("testInvalidEventLink", [jump("")]),
    links("testNotPairsEventLink", [jump("A"), land("B")]),
    links("testInvalidEventLinkMultipleTarget", [jump("A"), land("A"), land("A", "again")]),
    links(
        "testCatchLinkEventAfterEventBasedGatewayNotAllowed",
        [b.event_gateway("g", b.goto("land"), b.catch_event("t", b.timer("PT1H"))), land("A")],
    ),
    resources("testLinkedResourceTypeNotDefined", [linking(bindingType="deployment")]),
]
TAKEN = [
    loops("shouldDeployProcessWithRegularLoops", loop(b.user_task("a"), b.user_task("b"))),
    loops("shouldDeployProcessWithRegularTaskBetweenStraightThroughTasks", loop(b.task("a"), b.user_task("b"))),
    ad_hoc("withOneActivity", [b.ad_hoc("h", b.task("a"))]),
    ad_hoc(
        "withIntermediateCatchEventAndOutgoingSequenceFlow", [b.ad_hoc("h", [b.catch_event("c", SIGNAL), b.task("a")])]
    ),
    ad_hoc("withIntermediateCatchEventAndNoOutgoingSequenceFlow", [b.ad_hoc("h", b.catch_event("c", SIGNAL))]),
    ad_hoc("withIntermediateThrowEventAndNoOutgoingSequenceFlow", [b.ad_hoc("h", b.throw_event("t", SIGNAL))]),
    ad_hoc(
        "withBpmnImplementationProperties",
        [b.ad_hoc("h", b.task("a"), until="=true", cancel_remaining=False, active="=chosen")],
    ),
    ad_hoc("withTaskDefinitionProperties", [b.ad_hoc("h", b.task("a"), type="t", retries=1, headers={"k": "v"})]),
    compensation("noActivityRef", [undo()]),
    compensation("activityRefToCompensationHandler", [undoable(), undo("a")]),
    compensation("activityRefToSubprocess", [b.sub_process("s"), undo("s")]),
    compensation("activityRefFromEventSubprocess", [undoable(), on_error(undo("a"))]),
    compensation("activityRefInsideEventSubprocess", [on_error(undoable(), undo("a"))]),
    escalation(
        "verifyEscalationBoundaryEventAttachingToSubProcess",
        [b.sub_process("s", b.end_event("e", b.escalation("X")), boundaries=[b.boundary("on", b.escalation("X"))])],
    ),
    escalation("verifyEscalationBoundaryEventAttachingToCallActivity", [calling(None)]),
    listeners(
        "testExecutionListenersTheSameJobTypeButDifferentEventType",
        [b.service_task("a", listeners=[("start", "l"), ("end", "l")])],
    ),
    task_listeners(
        "testEventTypeSupported",
        [b.user_task("a", task_listeners=[(event, event) for event in TASK_EVENTS + OLD_TASK_EVENTS])],
    ),
    links("testValidEventLink", [jump("A"), land("A")]),
    links("testEventLinkMultipleSources", [b.parallel("g", jump("A"), jump("A", "again")), land("A")]),
    links("testOnlyTargetEventLink", [b.task("a"), land("A")]),
    links("testOnlyManyTargetEventLink", [b.task("a"), land("A"), land("B", "other")]),
    resources("testEventSuccessful", [linking(resourceId="script", bindingType="latest")]),
]


@pytest.mark.parametrize("row", REFUSED)
def test_model_is_refused(cluster, row):
    cluster.refuses(*row)


@pytest.mark.parametrize("row", TAKEN)
def test_model_deploys(cluster, row):
    assert cluster.deploy(b.process("p", *row))["deployments"]
