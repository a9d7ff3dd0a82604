import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import ad_hoc, end_event, service_task, start_event, task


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
