import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import (
    ad_hoc,
    boundary,
    end_event,
    error,
    event_sub_process,
    service_task,
    signal,
    start_event,
    task,
)


def tools(**options):
    return ad_hoc("tools", service_task("a"), [service_task("b"), service_task("b2")], service_task("c"), **options)


def decide(job, *elements, status=204, **fields):
    chosen = [each if isinstance(each, dict) else {"elementId": each} for each in elements]
    job.complete(status, result={"type": "adHocSubProcess", "activateElements": chosen, **fields})


@follows("ad-hoc-subprocesses")
def test_listed_elements_run_with_their_flows_and_then_it_completes(cluster):
    instance = cluster.run(tools(active="=chosen", inputs={"chosen": '=["a", "b"]'})).waits_at("a", "b")
    cluster.work("a")
    cluster.work("b")
    instance.waits_at("b2")
    cluster.work("b2")
    instance.completes().passed("tools").never_reached("c").has()


@follows("ad-hoc-subprocesses")
@pytest.mark.parametrize("active", ["=[]", None])
def test_with_nothing_listed_it_waits_for_the_api(cluster, active):
    instance = cluster.run(tools(active=active)).waits_at().is_in("ACTIVE")
    key = instance.one("element-instances", type="AD_HOC_SUB_PROCESS")["elementInstanceKey"]
    path = f"/element-instances/ad-hoc-activities/{key}/activation"
    cluster.call(path, {"elements": [{"elementId": "nowhere"}]}, (400, 404))
    cluster.call(path, {"elements": [{"elementId": "c"}]}, 204)
    cluster.work("c")
    instance.completes()


@follows("ad-hoc-subprocesses")
@pytest.mark.parametrize("chosen", ["a", [1], ["nowhere"]], ids=str)
def test_bad_list_raises_an_incident(cluster, chosen):
    instance = cluster.run(tools(active="=chosen"), chosen=chosen)
    instance.resolve(instance.incident("EXTRACT_VALUE_ERROR", "tools"), chosen=["a"]).waits_at("a")


@follows("ad-hoc-subprocesses")
def test_completion_condition_cancels_the_rest(cluster):
    instance = cluster.run(tools(active='=["a", "c"]', until="=done"), done=False).waits_at("a", "c")
    instance.set(instance.key, {"done": True})
    instance.waits_at("a", "c")
    cluster.work("a")
    instance.completes().cut_short("c")


@follows("ad-hoc-subprocesses")
def test_completion_condition_may_wait_for_the_rest(cluster):
    instance = cluster.run(tools(active='=["a", "c"]', until="=true", cancel_remaining=False))
    cluster.work("a")
    instance.waits_at("c")
    cluster.work("c")
    instance.completes()


@follows("ad-hoc-subprocesses")
def test_false_completion_condition_keeps_it_open(cluster):
    instance = cluster.run(tools(active='=["a"]', until="=false"))
    cluster.work("a")
    instance.passed("a").is_in("ACTIVE")


@follows("ad-hoc-subprocesses")
def test_outputs_are_collected_as_flows_complete(cluster):
    instance = cluster.run(tools(active='=["a", "c"]', output=("results", "=result")))
    cluster.work("c", result="from c")
    instance.passed("c")
    cluster.work("a", result="from a")
    cluster.sees(lambda: instance.variables().get("results"), ["from c", "from a"])


@follows("ad-hoc-subprocesses")
def test_job_decides_what_runs_and_is_asked_again_after_each_flow(cluster):
    instance = cluster.run(tools(type="agent"))
    job = cluster.job("agent")
    assert job["kind"] == "AD_HOC_SUB_PROCESS"
    assert sorted(each["elementId"] for each in job.variables["adHocSubProcessElements"]) == ["a", "b", "c"]
    decide(job, {"elementId": "b", "variables": {"hint": 1}})
    assert cluster.work("b").variables["hint"] == 1
    cluster.no_job("agent")
    cluster.work("b2")
    decide(cluster.job("agent"), isCompletionConditionFulfilled=True)
    instance.completes().has()


@follows("ad-hoc-subprocesses")
def test_there_is_one_job_at_a_time(cluster):
    instance = cluster.run(tools(type="agent"))
    decide(cluster.job("agent"), "a", "c")
    cluster.work("a")
    stale = cluster.job("agent")
    cluster.work("c")
    fresh = cluster.job("agent")
    decide(stale, status=404)
    decide(fresh, isCompletionConditionFulfilled=True)
    instance.completes()


@follows("ad-hoc-subprocesses")
def test_job_may_cancel_what_still_runs(cluster):
    instance = cluster.run(tools(type="agent"))
    decide(cluster.job("agent"), "a", "c")
    cluster.work("a")
    decide(cluster.job("agent"), isCompletionConditionFulfilled=True, isCancelRemainingInstances=True)
    instance.completes().cut_short("c")


@follows("ad-hoc-subprocesses")
def test_job_cannot_both_finish_and_activate(cluster):
    instance = cluster.run(tools(type="agent"))
    job = cluster.job("agent")
    decide(job, "a", status=400, isCompletionConditionFulfilled=True)
    decide(job, "a")
    instance.waits_at("a")


@follows("ad-hoc-subprocesses")
@pytest.mark.parametrize("rows", [[], [[start_event("start"), task("a")]], [[task("a"), end_event("end")]]], ids=len)
def test_it_needs_an_activity_and_has_no_start_or_end_event(cluster, rows):
    cluster.refuses(ad_hoc("tools", *rows))


@follows("ad-hoc-subprocesses")
def test_job_is_asked_again_after_an_event_sub_process(cluster):
    side = event_sub_process("e", start_event("on", signal("go"), interrupting=False))
    instance = cluster.run(ad_hoc("tools", service_task("a"), side, type="agent"))
    decide(cluster.job("agent"), "a")
    instance.waits_at("a")
    cluster.broadcast("go")
    decide(cluster.job("agent"), isCompletionConditionFulfilled=True, isCancelRemainingInstances=True)
    instance.completes().passed("e")


@follows("ad-hoc-subprocesses", since=(8, 9))
def test_interrupting_event_sub_process_is_refused(cluster):
    cluster.refuses(ad_hoc("tools", service_task("a"), event_sub_process("e", start_event("on", signal("go")))))


@follows("ad-hoc-subprocesses")
def test_element_may_run_several_times_each_with_its_own_variables(cluster):
    cluster.run(tools(type="agent"))
    decide(cluster.job("agent"), *({"elementId": "a", "variables": {"n": n}} for n in (1, 2)))
    assert sorted(job.variables["n"] for job in cluster.jobs("a", 2)) == [1, 2]


@follows("ad-hoc-subprocesses")
def test_failed_job_raises_an_incident(cluster):
    instance = cluster.run(tools(type="agent"))
    cluster.job("agent").fail(retries=0)
    instance.resolve(instance.incident("AD_HOC_SUB_PROCESS_NO_RETRIES", "tools"))
    decide(cluster.job("agent"), "a")
    instance.waits_at("a")


@follows("error-events")
def test_error_leaves_it_by_its_boundary_event(cluster):
    instance = cluster.run(tools(active='=["a", "c"]', boundaries=[boundary("on", error("X"))]))
    cluster.job("a").throw("X")
    instance.completes().passed("on").cut_short("a", "c", "tools")
