"""Expressions whose result an element cannot use, and what resolving the incident does."""

import json

import pytest

from tests.conformance.zeebe.sources import ZeebeTest
from tests.support import bpmn as b

user_tasks = ZeebeTest("UserTaskIncidentTest")
jobs = ZeebeTest("JobWorkerElementIncidentTest")
timers = ZeebeTest("TimerIncidentTest")
messages = ZeebeTest("MessageIncidentTest")
iterations = ZeebeTest("MultiInstanceIncidentTest")
ad_hoc = ZeebeTest("AdHocSubProcessIncidentTest")
conditions = ZeebeTest("ConditionIncidentTest")
errors = ZeebeTest("ErrorEventIncidentTest")

UNUSABLE, UNCAUGHT = "EXTRACT_VALUE_ERROR", "UNHANDLED_ERROR_EVENT"
FAILS = "=assert(v, v != null)"


def person(**options):
    return b.user_task("x", job_based=True, **options)


def wait(duration):
    return b.catch_event("x", b.timer(duration))


def timed(**timer):
    return b.service_task("x", boundaries=[b.boundary("on", b.timer(**timer), interrupting=False)])


def awaiting(name="m", key="=v"):
    return b.catch_event("x", b.message(name, key))


def repeated(collection="=v", **options):
    return b.service_task("x", loop=b.multi_instance(collection, "item", **options))


def tools():
    return b.ad_hoc("x", [b.user_task("a"), b.task("after-a")], b.user_task("b"), active="=v")


def choice(gateway=b.exclusive, second="=v > 10"):
    return gateway("x", b.when("=v < 5", b.end_event("low")), b.when(second, b.user_task("high")))


# The element `x`, and the value of the variable `v`.
UNUSABLE_RESULTS = [
    user_tasks.case("shouldCreateIncidentIfAssigneeExpressionEvaluationFailed", person(assignee=FAILS), None),
    user_tasks.case("shouldCreateIncidentIfAssigneeExpressionOfInvalidType", person(assignee="=v"), [1]),
    user_tasks.case("shouldCreateIncidentIfCandidateGroupsExpressionEvaluationFailed", person(groups=FAILS), None),
    user_tasks.case("shouldCreateIncidentIfCandidateGroupsExpressionOfInvalidType", person(groups="=v"), "a"),
    user_tasks.case("shouldCreateIncidentIfCandidateGroupsExpressionOfInvalidArrayItemType", person(groups="=v"), [1]),
    user_tasks.case("shouldCreateIncidentIfCandidateUsersExpressionEvaluationFailed", person(users=FAILS), None),
    user_tasks.case("shouldCreateIncidentIfCandidateUsersExpressionOfInvalidType", person(users="=v"), "a"),
    user_tasks.case("shouldCreateIncidentIfCandidateUsersExpressionOfInvalidArrayItemType", person(users="=v"), [1]),
    user_tasks.case("shouldCreateIncidentIfDueDateExpressionEvaluationFailed", person(due=FAILS), None),
    jobs.case("shouldCreateIncidentIfJobTypeExpressionEvaluationFailed", b.service_task("x", "=v"), None),
    jobs.case("shouldCreateIncidentIfJobRetriesExpressionEvaluationFailed", b.service_task("x", retries="=v"), None),
    jobs.case("shouldCreateIncidentIfJobRetriesExpressionOfInvalidType", b.service_task("x", retries="=v"), False),
    timers.case(
        "shouldCreateIncidentIfTimeDateVariableNotFound",
        timed(date='=date and time(date(v), time("T00:00:00@UTC"))'),
        None,
    ),
    timers.case("shouldCreateIncidentIfTimeDateVariableNotATimeDate", timed(date="=v"), "soon"),
    timers.case("shouldCreateIncidentIfDurationVariableNotFound", wait("=duration(v)"), None),
    timers.case("shouldCreateIncidentIfDurationVariableNotADuration", wait("=v"), "long"),
    timers.case("shouldCreateIncidentIfCycleExpressionCannotBeEvaluated", timed(cycle="=cycle(duration(v))"), "often"),
    timers.case("shouldCreateIncidentIfDurationDueDateIsOutOfRange", wait("=v"), "P300000000Y", since=(8, 10)),
    timers.case("shouldCreateIncidentIfDueDateExceedsMaxDateTime", wait("=v"), "P1000000000Y", since=(8, 10)),
    timers.case("shouldCreateIncidentIfCycleDueDateIsOutOfRange", timed(cycle="=v"), "R/P300000000Y", since=(8, 10)),
    messages.case("shouldCreateIncidentIfNameExpressionCannotBeEvaluated", awaiting("=v", "=1"), None),
    messages.case("shouldCreateIncidentIfCorrelationKeyNotFound", awaiting(), None),
    messages.case("shouldCreateIncidentIfCorrelationKeyOfInvalidType", awaiting(), True),
    messages.case("shouldNameCorrelationKeyExpressionOfCatchEventIfItsEvaluationFailed", awaiting(key=FAILS), None),
    messages.case(
        "shouldNameCorrelationKeyExpressionOfReceiveTaskIfItsEvaluationFailed",
        b.receive_task("x", b.message("m", FAILS)),
        None,
    ),
    iterations.case("shouldCreateIncidentIfInputVariableNotFound", repeated(), None),
    iterations.case("shouldCreateIncidentIfInputVariableIsNotAnArray", repeated(), "text"),
    ad_hoc.case("shouldCreateIncidentIfActiveElementsIsNoListOfStrings", tools(), [1]),
    ad_hoc.case("shouldCreateIncidentIfActiveElementsContainsInvalidId", tools(), ["a", "nowhere"]),
    ad_hoc.case("shouldCreateIncidentIfActiveElementsContainsNonStartId", tools(), ["a", "after-a"]),
    conditions.case("shouldCreateIncidentIfConditionFailsToEvaluate", choice(), "text"),
    conditions.case("shouldCreateIncidentIfInclusiveGatewayConditionFailsToEvaluate", choice(b.inclusive), "text"),
    conditions.case(
        "shouldCreateIncidentIfConditionFailsDueToGenuineEvaluationFailure", choice(second="=assert(v, v > 100)"), 5
    ),
    errors.case(
        "shouldCreateIncidentIfErrorCodeExpressionForTheEndEventCannotBeEvaluated",
        b.end_event("x", b.error("=v")),
        None,
    ),
]


@pytest.mark.parametrize(("element", "value"), UNUSABLE_RESULTS)
def test_unusable_result_raises_an_incident(cluster, element, value):
    cluster.run(element, v=value).incident(UNUSABLE, "x")


@pytest.mark.parametrize(
    ("element", "value"),
    [
        jobs.case("shouldCreateIncidentIfJobTypeExpressionOfInvalidType", b.service_task("x", "=v"), False),
        jobs.case("shouldCreateIncidentIfJobTypeExpressionIsEmptyString", b.service_task("x", "=v"), ""),
        jobs.case(
            "shouldCreateIncidentIfJobTypeExpressionResultExceedsMaxLength",
            b.service_task("x", "=v"),
            "a" * 32_769,
            since=(8, 10),
        ),
        messages.case("shouldCreateIncidentIfNameExpressionEvaluatesToWrongType", awaiting("=v", "=1"), 25),
    ],
)
def test_unusable_name_raises_an_incident(cluster, element, value):
    """The suite's suffix would change these names, so only the process gets it."""
    cluster.deploy_files({"p.bpmn": b.process(cluster.name("p"), element)})
    cluster.start(v=value).incident(UNUSABLE, "x")


@jobs.restates("shouldRejectDeploymentIfStaticJobTypeExceedsMaxLength", since=(8, 10))
def test_job_type_that_is_too_long_is_refused(cluster):
    cluster.refuses(b.service_task("x", "a" * 32_769))


# The element `x`, a value of `v` that it can use, and where the instance then waits.
CORRECTIONS = [
    user_tasks.case("shouldResolveIncidentAfterAssigneeExpressionEvaluationFailed", person(assignee="=v"), "kim", "x"),
    user_tasks.case(
        "shouldResolveIncidentAfterCandidateGroupsExpressionEvaluationFailed", person(groups="=v"), ["a"], "x"
    ),
    user_tasks.case(
        "shouldResolveIncidentAfterCandidateUsersExpressionEvaluationFailed", person(users="=v"), ["a"], "x"
    ),
    jobs.case("shouldResolveIncidentAfterJobTypeExpressionEvaluationFailed", b.service_task("x", "=v"), "t", "x"),
    jobs.case(
        "shouldResolveIncidentAfterJobRetriesExpressionEvaluationFailed", b.service_task("x", retries="=v"), 3, "x"
    ),
    timers.case("shouldResolveIncident", wait("=duration(v)"), "PT1H", "x"),
    timers.case("shouldNotCreateIncidentIfDueDateIsFarInTheFuture", wait("=v"), "PT9999999990S", "x"),
    messages.case("shouldResolveIncidentIfNameCouldNotBeEvaluated", awaiting("=v", "=1"), "m", "x"),
    messages.case("shouldResolveIncidentIfCorrelationKeyNotFound", awaiting(), "key", "x"),
    iterations.case("shouldResolveIncident", repeated(), [10], "x"),
    ad_hoc.case("shouldResolveIncidentWithActiveElements", tools(), ["b"], "b"),
    conditions.case("shouldResolveIncidentForFailedCondition", choice(), 11, "high"),
]


@pytest.mark.parametrize(("element", "value", "waits_at"), CORRECTIONS)
def test_incident_is_resolved_by_a_usable_value(cluster, element, value, waits_at):
    instance = cluster.run(element)
    instance.resolve(instance.incident(UNUSABLE, "x"), v=value).waits_at(waits_at)
    cluster.still_sees(lambda: instance.search("incidents", state="ACTIVE"), [])


@pytest.mark.parametrize(
    ("element", "error_type"),
    [
        user_tasks.case(
            "shouldResolveIncidentAndCreateNewIncidentWhenContinuationFails", person(assignee="=v"), UNUSABLE
        ),
        jobs.case(
            "shouldResolveIncidentAndCreateNewIncidentWhenContinuationFails",
            b.service_task("x", inputs={"a": FAILS}),
            "IO_MAPPING_ERROR",
        ),
        errors.case("shouldNotResolveIncidentOnEndEvent", b.end_event("x", b.error("E")), UNCAUGHT),
    ],
)
def test_resolving_without_a_correction_raises_a_new_incident(cluster, element, error_type):
    instance = cluster.run(element)
    first = instance.incident(error_type, "x")
    assert instance.resolve(first).incident(error_type, "x")["incidentKey"] != first["incidentKey"]


@pytest.mark.parametrize(
    "element",
    [
        ad_hoc.case("shouldResolveIncidentIfTerminated", tools()),
        ZeebeTest("ExclusiveGatewayTest").case("shouldResolveIncidentsWhenTerminating", choice()),
    ],
)
def test_cancelling_resolves_the_incident(cluster, element):
    instance = cluster.run(element)
    instance.incident(UNUSABLE, "x")
    instance.cancel().is_in("TERMINATED").one("incidents", state="RESOLVED")


@conditions.restates(
    "shouldCreateIncidentIfExclusiveGatewayHasNoMatchingCondition",
    "shouldResolveIncidentForExclusiveGatewayWithoutMatchingCondition",
)
def test_gateway_without_a_true_condition_waits_for_one(cluster):
    instance = cluster.run(choice(), v=7)
    instance.resolve(instance.incident("CONDITION_ERROR", "x"), v=11).waits_at("high")


# Multi-instance


@iterations.restates(
    "shouldCreateIncidentIfOutputElementExpressionEvaluationFailed",
    "shouldCollectOutputResultsForResolvedIncidentOfOutputElementExpression",
)
def test_output_is_collected_once_its_incident_is_resolved(cluster):
    instance = cluster.run(repeated("=[1, 2]", output=("results", "={a: assert(v, v != null)}")))
    first, second = cluster.jobs("x", 2)
    first.complete()
    instance.resolve(instance.incident(UNUSABLE, "x"), v=1)
    second.complete()
    instance.completes().has(v=1, results=[{"a": 1}, {"a": 1}])


@iterations.restates(
    "shouldCreateIncidentIfCompletionConditionEvaluationFailed", "shouldResolveIncidentDueToCompletionCondition"
)
def test_completion_condition_must_be_a_boolean(cluster):
    instance = cluster.run(repeated("=[1, 2]", until="=v"))
    cluster.work("x")
    instance.resolve(instance.incident(UNUSABLE, "x"), v=True).completes()


@iterations.restates("shouldUseTheSameLoopVariablesWhenIncidentResolved")
def test_iterations_keep_their_items_through_an_incident(cluster):
    instance = cluster.run(b.sub_process("x", inputs={"v": FAILS}, loop=b.multi_instance("=[5, 6]", "item")))
    for incident in cluster.until(lambda: instance.search("incidents"), lambda found: len(found) == 2):
        instance.resolve(incident, v=1)
    instance.completes()
    assert sorted(json.loads(row["value"]) for row in instance.search("variables", name="item")) == [5, 6]


@pytest.mark.parametrize(
    "overwritten",
    [
        iterations.case("shouldCreateAndResolveIncidentIfOutputElementCannotBeReplacedInOutputCollection", []),
        iterations.case("shouldCreateAndResolveIncidentIfOutputCollectionHasWrongType", "text"),
    ],
)
def test_overwritten_output_collection_must_be_put_right(cluster, overwritten):
    loop = b.multi_instance("=[1]", "item", output=("results", "=item"))
    instance = cluster.run(b.sub_process("x", b.service_task("a"), loop=loop))
    cluster.work("a", results=overwritten)
    incident = instance.incident(UNUSABLE, "x")
    instance.set(incident["elementInstanceKey"], {"results": [0]})
    instance.resolve(incident).completes().has(results=[1])


# Errors that nothing catches


def guarded(code="E", id="on"):
    return b.service_task("x", boundaries=[b.boundary(id, b.error(code))])


@errors.restates("shouldCreateIncidentWhenThrownErrorIsUncaught", "shouldResolveIncidentForJob")
def test_job_can_be_completed_after_its_uncaught_error(cluster):
    instance, job = cluster.run(guarded()), cluster.job("x")
    job.throw("other", errorMessage="oops")
    incident = instance.incident(UNCAUGHT, "x")
    assert incident["errorMessage"] == (
        "Expected to throw an error event with the code 'other' with message 'oops', but it was not caught. "
        "Available error events are [E]"
    )
    instance.resolve(incident)
    job.complete()
    instance.completes()


@errors.restates("shouldCreateIncidentWhenNoCatchEventFoundWithBoundaryEventsInMultipleScopes")
def test_incident_lists_the_codes_of_every_scope(cluster):
    instance = cluster.run(b.sub_process("s", guarded("inner"), boundaries=[b.boundary("outer", b.error("outer"))]))
    cluster.job("x").throw("other")
    assert instance.incident(UNCAUGHT, "x")["errorMessage"].endswith("[inner, outer]")


@errors.restates("shouldCreateIncidentIfErrorIsThrownFromInterruptingEventSubprocess")
def test_event_sub_process_does_not_catch_its_own_error(cluster):
    handler = b.event_sub_process("e", b.start_event("on", b.error("E")), b.service_task("x"))
    instance = cluster.run(b.service_task("a"), handler)
    cluster.job("a").throw("E")
    cluster.job("x").throw("E")
    assert instance.incident(UNCAUGHT, "x")["errorMessage"].endswith("No error events are available in the scope.")


@errors.restates("shouldResolveIncidentWhenTerminatingScope")
def test_cancelling_resolves_an_uncaught_error(cluster):
    instance = cluster.run(guarded())
    cluster.job("x").throw("other")
    instance.incident(UNCAUGHT, "x")
    instance.cancel().one("incidents", state="RESOLVED")
