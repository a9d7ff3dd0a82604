"""The tests and source files of Zeebe that this folder restates. Each test or case names its own.

Each was read at the commit or tag given here, and is restated through the REST API in our own words.
"""

import pytest

_ENGINE = "zeebe/engine/src/test/java/io/camunda/zeebe/engine/processing"
_SOURCE = _ENGINE.replace("/test/", "/main/")
_MODEL = "zeebe/bpmn-model/src/test/java/io/camunda/zeebe/model/bpmn/validation"
_CLASSES = {
    f"{_ENGINE}/incident": """
        AdHocSubProcessIncidentTest@0a4fc8e ConditionIncidentTest@102cac1 ErrorEventIncidentTest@16610df
        JobWorkerElementIncidentTest@16610df MessageIncidentTest@0f0fcd9 MultiInstanceIncidentTest@0481533
        TimerIncidentTest@1be7026 UserTaskIncidentTest@102cac1
    """,
    f"{_ENGINE}/bpmn/activity": "CallActivityTest@01f900c",
    f"{_ENGINE}/bpmn/error": "ErrorEventTest@1f04ec2",
    f"{_ENGINE}/job": "JobThrowErrorTest@16610df",
    f"{_ENGINE}/bpmn/gateway": "ExclusiveGatewayTest@16610df",
    f"{_ENGINE}/conditional/evaluation": "ConditionalEvaluationTest@4c04603",
    f"{_ENGINE}/conditional/triggering": "ConditionalBoundaryEventTriggerTest@16610df",
    f"{_ENGINE}/deployment/model/validation": "StraightThroughProcessingLoopValidationTest@00a05fd",
    f"{_ENGINE}/variable/mapping": "ActivityInputMappingTest@0b16780 ActivityOutputMappingTest@1b40f3c",
    f"{_SOURCE}/bpmn": "BpmnStreamProcessor@020db88",
    f"{_SOURCE}/bpmn/behavior": "BpmnInclusiveGatewayBehavior@b966a3d BpmnUserTaskBehavior@03cd1fa",
    f"{_SOURCE}/bpmn/container": """
        CallActivityProcessor@021ff0f EventSubProcessProcessor@021ff0f SubProcessProcessor@021ff0f
    """,
    f"{_SOURCE}/bpmn/event": """
        EndEventProcessor@021ff0f IntermediateThrowEventProcessor@021ff0f StartEventProcessor@021ff0f
    """,
    f"{_SOURCE}/bpmn/task": """
        BusinessRuleTaskProcessor@021ff0f ScriptTaskProcessor@021ff0f UndefinedTaskProcessor@021ff0f
    """,
    f"{_SOURCE}/common": "EventTriggerBehavior@0127e2e ExpressionProcessor@0521494",
    f"{_SOURCE}/deployment/model/transformer": "VariableMappingTransformer@143404c",
    f"{_SOURCE}/deployment/model/validation": """
        ProcessMessageStartEventMessageNameValidator@8453a8d TimerCatchEventExpressionValidator@545c7e0
        ZeebeRuntimeValidators@0f35268
    """,
    f"{_SOURCE}/variable": "VariableBehavior@01dc295",
    _SOURCE.replace("/processing", "/state/analyzers"): "CatchEventAnalyzer@4193749",
    _MODEL.replace("/test/", "/main/") + "/zeebe": """
        EventBasedGatewayValidator@0887016 IntermediateCatchEventValidator@798e61c MessageValidator@ed1cc49
        SignalValidator@ea08104
    """,
    _MODEL: """
        ZeebeErrorEventValidationTest@ed1cc49 ZeebeMessageValidationTest@4379453 ZeebeSignalValidationTest@ffcc4cb
        ZeebeStartEventValidationTest@06fdedb
        AdHocSubProcessValidatorTest@8.9.0 BusinessRuleTaskValidatorTest@8.9.0 CompensationEventValidationTest@8.9.0
        ZeebeEscalationValidationTest@8.9.0 ZeebeExecutionListenersValidationTest@8.9.0
        ZeebeLinkEventValidationTest@8.9.0 ZeebeLinkedResourcesValidationTest@8.9.0 ZeebeScriptTaskValidatorTest@8.9.0
        ZeebeTaskListenersValidationTest@8.9.0
    """,
}
_ADDRESSES = {
    name: f"https://github.com/camunda/camunda/blob/{commit}/{folder}/{name}.java"
    for folder, classes in _CLASSES.items()
    for name, commit in (entry.split("@") for entry in classes.split())
}


def reads(name):
    """Marks a test whose expectation was read from one of Zeebe's source files."""
    return pytest.mark.follows(_ADDRESSES[name], since=(8, 8))


class ZeebeTest:
    """One of Zeebe's test classes. `since` is the first version of Camunda that is known to pass it."""

    def __init__(self, name, since=(8, 8)):
        self.name, self.since = name, since

    def restates(self, *methods, since=None):
        source = f"{_ADDRESSES[self.name]} ({', '.join(methods)})"
        return pytest.mark.follows(source, since=since or self.since)

    def case(self, method, *values, since=None):
        return pytest.param(*values, id=f"{self.name}.{method}", marks=self.restates(method, since=since))
