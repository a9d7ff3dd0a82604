import json

import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import script_task, service_task, sub_process, task


@follows("variables")
def test_every_json_value_survives(cluster):
    values = {
        "text": 'é "quoted" \\ \n 😀',
        "big": 2**63 - 1,
        "small": -(2**63),
        "fraction": 0.1,
        "flag": False,
        "nothing": None,
        "nested": {"list": [1, "two", None, {"deep": []}], "with space": {}},
    }
    instance = cluster.run(service_task("a"), **values)
    assert json.dumps(cluster.job("a").variables, sort_keys=True) == json.dumps(values, sort_keys=True)
    instance.has(**values)


@follows("variables")
def test_local_variable_covers_a_higher_one_and_is_hidden_outside(cluster):
    scope = sub_process("s", service_task("a", inputs={"b": '="task"'}), service_task("b"), inputs={"c": "=3"})
    cluster.run(scope, service_task("c"), a=1, b=2)
    assert cluster.work("a").variables == {"a": 1, "b": "task", "c": 3}
    assert cluster.work("b").variables == {"a": 1, "b": 2, "c": 3}
    assert cluster.work("c").variables == {"a": 1, "b": 2}


@follows("variables")
def test_result_lands_in_the_nearest_scope_with_its_name_or_else_the_root(cluster):
    scope = sub_process("s", service_task("a", inputs={"own": "=0"}), service_task("b"), inputs={"c": "=3"})
    instance = cluster.run(scope, b=2, c="root")
    cluster.work("a", b=20, c=30, d=40, own=50)
    assert cluster.work("b").variables == {"b": 20, "c": 30, "d": 40}
    instance.completes().has(b=20, c="root", d=40)


@follows("variables")
def test_result_replaces_an_object_whole(cluster):
    instance = cluster.run(service_task("a"), order={"id": 1, "state": "new"})
    cluster.work("a", order={"state": "paid"})
    instance.completes().has(order={"state": "paid"})


@follows("variables")
@pytest.mark.parametrize(
    ("inputs", "created"),
    [
        ({"sender": "=customer.name"}, {"sender": "John"}),
        ({"sender.name": "=customer.name", "sender.iban": '="DE4"'}, {"sender": {"name": "John", "iban": "DE4"}}),
        ({"sender": "Peter"}, {"sender": "Peter"}),
        ({"sender": "=customer.missing", "other": "=missing"}, {"sender": None, "other": None}),
        ({"customer": None}, {"customer": None}),
        ({"a": "=1", "b": "=a + 1"}, {"a": 1, "b": 2}),
        ({"customer.vip": "=true"}, {"customer": {"vip": True}}),
        ({"text": '="a\\nb"'}, {"text": "a\nb"}),
    ],
    ids=["path", "nested", "static", "missing", "no source", "in order", "replaces", "escape"],
)
def test_input_mapping_creates_local_variables(cluster, inputs, created):
    instance = cluster.run(service_task("a", inputs=inputs), customer={"name": "John"})
    assert cluster.work("a").variables == {"customer": {"name": "John"}, **created}
    instance.completes().has(customer={"name": "John"})


@follows("variables")
@pytest.mark.parametrize(
    ("outputs", "merged"),
    [
        ({"paid": "=result.status"}, {"paid": "ok"}),
        ({"order.state": "=result.status"}, {"order": {"id": 1, "state": "ok"}}),
        ({"new.deep.state": "=result.status"}, {"new": {"deep": {"state": "ok"}}}),
        ({"a": "=1", "b": "=a + 1"}, {"a": 1, "b": 2}),
        ({"gone": "=missing"}, {"gone": None}),
    ],
    ids=["path", "keeps siblings", "creates", "in order", "missing"],
)
def test_output_mapping_merges_only_its_targets(cluster, outputs, merged):
    instance = cluster.run(service_task("a", outputs=outputs), order={"id": 1}, kept="old")
    cluster.work("a", result={"status": "ok"}, kept="new")
    instance.completes().has(**{"order": {"id": 1}, "kept": "old", **merged})


@follows("variables")
def test_output_mapping_escapes_a_local_variable_of_the_same_name(cluster):
    instance = cluster.run(service_task("a", inputs={"n": "=n + 1"}, outputs={"n": "=n * 10"}), n=1)
    cluster.work("a")
    instance.completes().has(n=20)


@follows("embedded-subprocesses")
def test_sub_process_passes_on_only_mapped_local_variables(cluster):
    scope = sub_process("s", service_task("a"), inputs={"x": "=1", "y": "=2"}, outputs={"z": "=x"})
    instance = cluster.run(scope)
    cluster.work("a", x=5, free=6)
    instance.completes().has(z=5, free=6)


@follows("variables")
@pytest.mark.parametrize("direction", ["inputs", "outputs"])
def test_failed_mapping_raises_an_incident(cluster, direction):
    instance = cluster.run(script_task("a", "=1", **{direction: {"x": "=assert(n, n != null)"}}))
    instance.resolve(instance.incident("IO_MAPPING_ERROR", "a"), n=1).completes().passed("a")


@follows("variables")
def test_job_result_outlives_an_incident_in_the_output_mapping(cluster):
    instance = cluster.run(service_task("a", outputs={"sum": "=assert(n, n != null) + answer"}))
    cluster.work("a", answer=10)
    instance.resolve(instance.incident("IO_MAPPING_ERROR", "a"), n=1).completes().has(n=1, sum=11)


@follows("variables")
@pytest.mark.parametrize("target", ["1st", "order number", "a-b", "null"])
def test_target_must_be_a_variable_name(cluster, target):
    cluster.refuses(service_task("a", inputs={target: "=1"}))


@follows("gateway-service")
@pytest.mark.parametrize(
    ("local", "root", "own"), [(True, {"foo": 2}, {"bar": 3, "foo": 5}), (False, {"foo": 5}, {"bar": 3})]
)
def test_variables_are_set_locally_or_propagated(cluster, local, root, own):
    instance = cluster.run(service_task("a", inputs={"bar": "=1"}), foo=2)
    scope = cluster.job("a")["elementInstanceKey"]
    instance.set(scope, {"foo": 5, "bar": 3}, local=local)
    instance.has(**root)
    cluster.sees(lambda: instance.variables(scope), own)


@follows("gateway-service")
def test_variables_cannot_be_set_on_a_finished_scope(cluster):
    instance = cluster.run(task("a")).completes()
    instance.set(instance.key, {"late": 1}, status=404)
