import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import (
    boundary,
    call_activity,
    error,
    message,
    multi_instance,
    process,
    receive_task,
    script_task,
    service_task,
    signal,
    sub_process,
    user_task,
)


def each_item(*, boundaries=(), **options):
    loop = multi_instance("=items", "item", output=("results", "=result"), **options)
    return service_task("a", loop=loop, boundaries=boundaries)


def in_order(cluster, count):
    return sorted(cluster.jobs("a", count), key=lambda job: job.variables["loopCounter"])


@follows("multi-instance")
def test_parallel_instances_start_together_and_their_outputs_keep_the_input_order(cluster):
    instance = cluster.run(each_item(), items=["x", "y", "z"])
    jobs = in_order(cluster, 3)
    assert [(job.variables["loopCounter"], job.variables["item"]) for job in jobs] == [(1, "x"), (2, "y"), (3, "z")]
    jobs[2].complete(variables={"result": "Z"})
    jobs[0].complete(variables={"result": "X"})
    instance.waits_at("a").has(items=["x", "y", "z"])
    jobs[1].complete()
    instance.completes().has(items=["x", "y", "z"], results=["X", None, "Z"])
    assert instance.one("element-instances", type="MULTI_INSTANCE_BODY")["elementId"] == "a"


@follows("multi-instance")
def test_sequential_instances_run_one_at_a_time(cluster):
    instance = cluster.run(each_item(sequential=True), items=["x", "y"])
    for n, item in enumerate("xy", 1):
        instance.waits_at("a")
        job = cluster.work("a", result=n * 10)
        assert (job.variables["loopCounter"], job.variables["item"]) == (n, item)
    instance.completes().has(items=["x", "y"], results=[10, 20])


@follows("multi-instance")
@pytest.mark.parametrize("sequential", [False, True])
def test_empty_collection_skips_the_activity(cluster, sequential):
    cluster.run(each_item(sequential=sequential), items=[]).completes().has(items=[], results=[])
    cluster.no_job("a")


@follows("multi-instance")
def test_collection_that_is_no_list_raises_an_incident(cluster):
    instance = cluster.run(each_item(), items="x")
    instance.resolve(instance.incident("EXTRACT_VALUE_ERROR", "a"), items=[1, 2]).waits_at("a", "a")


@follows("multi-instance")
def test_other_variables_reach_the_root(cluster):
    instance = cluster.run(each_item(), items=[1])
    cluster.work("a", result=1, item="changed", other=2)
    instance.completes().has(items=[1], results=[1], other=2)


@follows("multi-instance")
def test_mappings_apply_to_each_instance(cluster):
    loop = multi_instance("=[{n: 1}, {n: 2}]", "item", output=("results", "=result"))
    mapped = {"inputs": {"n": "=item.n * loopCounter"}, "outputs": {"result": "=answer + n"}}
    instance = cluster.run(service_task("a", loop=loop, **mapped))
    for job in in_order(cluster, 2):
        job.complete(variables={"answer": 10})
    instance.completes().has(results=[11, 14])


@follows("multi-instance")
def test_nested_property_of_the_output_element_is_local_too(cluster):
    instance = cluster.run(service_task("a", loop=multi_instance("=[1]", output=("ids", "=result.id"))))
    cluster.work("a", result={"id": 7})
    instance.completes().has(ids=[7])


@follows("multi-instance")
@pytest.mark.parametrize("sequential", [False, True])
def test_completion_condition_ends_the_loop_early(cluster, sequential):
    instance = cluster.run(each_item(sequential=sequential, until="=result = true"), items=[1, 2, 3])
    cluster.work("a", result=False)
    cluster.work("a", result=True)
    instance.completes().passed("a", "a")
    cluster.no_job("a")


@follows("multi-instance")
def test_completion_condition_sees_the_counts(cluster):
    counts = "[numberOfInstances, numberOfActiveInstances, numberOfCompletedInstances, numberOfTerminatedInstances]"
    instance = cluster.run(each_item(until=f"={counts} = [5, 3, 2, 0]"), items=[1, 2, 3, 4, 5], numberOfInstances=0)
    jobs = in_order(cluster, 5)
    jobs[0].complete()
    instance.waits_at(*"aaaa")
    jobs[1].complete()
    instance.completes().cut_short(*"aaa")


@follows("multi-instance")
def test_interrupting_boundary_event_ends_all_instances_without_output(cluster):
    instance = cluster.run(each_item(boundaries=[boundary("on", error("X"))]), items=[1, 2, 3])
    first, second, _ = in_order(cluster, 3)
    first.complete(variables={"result": 1})
    instance.passed("a")
    second.throw("X")
    instance.completes().cut_short("a", "a").passed("on").has(items=[1, 2, 3])


@follows("multi-instance")
def test_non_interrupting_boundary_event_fires_once_for_the_whole_activity(cluster):
    side = boundary("on", signal("go"), service_task("side"), interrupting=False)
    instance = cluster.run(each_item(boundaries=[side]), items=[1, 2]).waits_at("a", "a")
    cluster.broadcast("go")
    instance.waits_at("a", "a", "side")
    assert cluster.job("side").variables == {"items": [1, 2]}


@follows("multi-instance")
def test_receive_task_subscribes_for_each_item(cluster):
    instance = cluster.run(receive_task("r", message("m", "=id"), loop=multi_instance('=["x", "y"]', "id")))
    cluster.send("m", "y")
    instance.passed("r").waits_at("r")
    cluster.send("m", "x")
    instance.completes()


@follows("multi-instance")
def test_call_activity_collects_through_an_output_mapping(cluster):
    cluster.deploy(process("child", script_task("square", "=n * n", "x")))
    loop = multi_instance("=for i in 1..3 return i", "n", output=("squares", "=output"))
    cluster.run(call_activity("call", "child", loop=loop, outputs={"output": "=x"})).completes().has(squares=[1, 4, 9])


@follows("multi-instance")
def test_nested_loops_have_their_own_counters(cluster):
    inner = script_task("a", "=x * 10 + loopCounter", "r", loop=multi_instance("=[0, 0]", output=("row", "=r")))
    outer = sub_process("s", inner, loop=multi_instance("=[1, 2]", "x", output=("rows", "=row")))
    cluster.run(outer).completes().has(rows=[[11, 12], [21, 22]])


@follows("multi-instance")
def test_user_task_runs_for_each_item(cluster):
    instance = cluster.run(user_task("review", assignee="=who", loop=multi_instance('=["kim", "lee"]', "who")))
    for who in ("lee", "kim"):
        cluster.call(f"/user-tasks/{instance.one('user-tasks', assignee=who)['userTaskKey']}/completion", {}, 204)
    instance.completes()
