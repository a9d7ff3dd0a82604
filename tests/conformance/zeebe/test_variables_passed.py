"""What mappings and call activities pass on."""

import json

import pytest

from tests.conformance.zeebe.sources import ZeebeTest
from tests.support import bpmn as b

calls = ZeebeTest("CallActivityTest")
inputs = ZeebeTest("ActivityInputMappingTest")
outputs = ZeebeTest("ActivityOutputMappingTest")

UNCHANGED_TEMPORALS = [
    ("time", "04:20"),
    ("date", "2021-02-24"),
    ("date and time", "2021-02-24T04:20:00"),
    ("date and time", "2021-02-24T04:20:00+01:00"),
    ("duration", "P1DT18H56M33S"),
    ("duration", "P2Y3M"),
]


@inputs.restates("shouldApplyInputMappings")
@pytest.mark.parametrize(
    ("x", "mappings", "expected"),
    [
        ({"y": 2}, {"y": "=x.y"}, {"y": 2}),
        (1, {"early": "=late", "late": "=1"}, {"early": None, "late": 1}),
        (1, {"a.b": "=x", "c": "=a.b + 1"}, {"a": {"b": 1}, "c": 2}),
        (1, {"x": "=2", "y": "=x"}, {"x": 2, "y": 2}),
        (1, {"a": "1", "b": "null", "c": 'say "hi"'}, {"a": "1", "b": "null", "c": 'say "hi"'}),
        *((text, {"y": f"={function}(x)"}, {"y": text}) for function, text in UNCHANGED_TEMPORALS),
    ],
    ids=json.dumps,
)
def test_input_mappings(cluster, x, mappings, expected):
    instance = cluster.run(b.sub_process("s", inputs=mappings), x=x).completes()
    assert instance.variables(instance.one("element-instances", elementId="s")["elementInstanceKey"]) == expected


@outputs.restates("shouldApplyOutputMappings")
@pytest.mark.parametrize(
    ("mappings", "z"),
    [
        ({"z": "=x"}, 1),
        ({"z.x": "=x"}, {"old": 0, "x": 1}),
        ({"z.x": "=x", "z.y": "=2"}, {"old": 0, "x": 1, "y": 2}),
        ({"z": '=duration("P1DT18H56M33S")'}, "P1DT18H56M33S"),
    ],
    ids=json.dumps,
)
def test_output_mappings(cluster, mappings, z):
    cluster.run(b.sub_process("s", outputs=mappings), x=1, z={"old": 0}).completes().has(x=1, z=z)


def call(cluster, variables=None, process_id="child", **options):
    child = b.process("child", b.service_task("work"), version_tag="v1")
    cluster.deploy(b.process("p", b.call_activity("call", process_id, **options)), child)
    return cluster.start(**variables or {})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        calls.case("shouldCopyVariablesToChild", {}, {"x": 1}),
        calls.case("shouldApplyInputMappings", {"inputs": {"y": "=x"}}, {"x": 1, "y": 1}),
        calls.case(
            "shouldPropagateAllVariablesWhenEnablingPropagateAllParentVariablesExplicitly",
            {"inputs": {"y": "=x"}, "parent_variables": True},
            {"x": 1, "y": 1},
        ),
        calls.case(
            "shouldOnlyPropagateVariablesDefinedViaInputMappings",
            {"inputs": {"y": "=x"}, "parent_variables": False},
            {"y": 1},
        ),
        calls.case("shouldNotPropagateAnyVariable", {"parent_variables": False}, {}),
    ],
)
def test_what_the_child_is_given(cluster, options, expected):
    call(cluster, {"x": 1}, **options).child().waits_at("work").has(**expected)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        calls.case("shouldPropagateVariablesToParent", {}, {"x": 1, "y": 2}),
        calls.case("shouldNotPropagateVariablesToParentIfDisabled", {"child_variables": False}, {}),
        calls.case("shouldApplyOutputMappings", {"child_variables": False, "outputs": {"z": "=x"}}, {"z": 1}),
        calls.case("shouldApplyOutputMappingsIgnoringThePropagateAllProperty", {"outputs": {"x": "=x"}}, {"x": 1}),
    ],
)
def test_what_the_parent_gets_back(cluster, options, expected):
    instance = call(cluster, **options)
    cluster.work("work", x=1, y=2)
    instance.completes().has(**expected)


@pytest.mark.parametrize(
    ("options", "version"),
    [
        calls.case("shouldCreateInstanceOfCalledElementWithExpression", {}, 2),
        calls.case(
            "shouldCreateInstanceOfCalledElementWithExpressionAndBindingTypeDeployment", {"binding": "deployment"}, 1
        ),
        calls.case(
            "shouldCreateInstanceOfCalledElementWithExpressionAndBindingTypeVersionTag",
            {"binding": "versionTag", "version_tag": "v1"},
            1,
        ),
    ],
)
def test_process_id_may_be_an_expression(cluster, options, version):
    call(cluster, {"name": "child"}, "=name", **options)
    cluster.deploy(b.process("child", b.service_task("other")))
    assert cluster.start(name="child").child().fields["processDefinitionVersion"] == version


@calls.restates("shouldTriggerBoundaryEvent")
def test_boundary_event_terminates_the_child(cluster):
    instance = call(cluster, boundaries=[b.boundary("late", b.timer("PT0.1S"))])
    instance.completes().passed("late").child().is_in("TERMINATED")


@calls.restates("shouldTerminateChildInstance")
def test_cancelling_terminates_the_child(cluster):
    instance = call(cluster)
    child = instance.child().waits_at("work")
    instance.cancel()
    child.is_in("TERMINATED").cut_short("work")
