"""Activation, long polls, failures, timeouts, leases and job incidents."""

import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import pytest

from tests.conformance.cluster import MINUTE, Job, present
from tests.conformance.pages import follows
from tests.support.bpmn import boundary, end_event, multi_instance, parallel, process, service_task, signal

NO_SUCH_KEY = str(2**51 + 10**14)  # On the first partition, and far beyond any key that it has given out.


@pytest.fixture
def instance(cluster):
    return cluster.run(service_task("a"), x=1, y=2)


@follows("activate-jobs")
def test_job_names_its_place(cluster, clock, instance):
    job = cluster.job("a", worker="w1", timeout=MINUTE)
    element = instance.one("element-instances", elementId="a")
    expected = {
        "type": cluster.name("a"),
        "worker": "w1",
        "deadline": clock.millis + MINUTE,
        "elementId": "a",
        "elementInstanceKey": element["elementInstanceKey"],
        "processInstanceKey": instance.key,
        "processDefinitionId": cluster.name("p"),
        "processDefinitionKey": instance.fields["processDefinitionKey"],
        "processDefinitionVersion": 1,
        "tenantId": cluster.tenant or "<default>",
        "customHeaders": {},
    }
    assert {name: job[name] for name in expected} == expected
    assert job["jobKey"].isdecimal()


@follows("job-workers")
def test_each_job_goes_to_one_poll_up_to_its_maximum(cluster):
    cluster.run(service_task("a", loop=multi_instance("=[1, 2, 3]"))).waits_at("a", "a", "a")
    first, second = (cluster.activate("a", maxJobsToActivate=2) for _ in range(2))
    assert (len(first), len(second), len({job["jobKey"] for job in first + second})) == (2, 1, 3)
    cluster.no_job("a")


@follows("job-workers")
@pytest.mark.parametrize(("names", "fetched"), [([], {"x": 1, "y": 2}), (["y", "missing"], {"y": 2})])
def test_fetch_list_limits_the_variables(cluster, instance, names, fetched):
    assert cluster.job("a", fetchVariable=names).variables == fetched


@follows("activate-jobs")
def test_variables_are_read_at_activation(cluster, instance):
    instance.waits_at("a").set(instance.key, {"x": 9})
    assert cluster.job("a").variables == {"x": 9, "y": 2}


@follows("gateway-service")
@pytest.mark.parametrize("fields", [{"type": ""}, {"timeout": 0}, {"maxJobsToActivate": 0}, {"timeout": None}], ids=str)
def test_bad_poll_is_refused(cluster, fields):
    tenants = [cluster.tenant] if cluster.tenant else None
    body = {"type": cluster.name("a"), "timeout": 1, "maxJobsToActivate": 1, "tenantIds": tenants, **fields}
    cluster.call("/jobs/activation", present(**body), 400)


@follows("activate-jobs")
def test_long_poll_ends_empty_at_its_request_timeout(cluster):
    began = time.monotonic()
    assert cluster.activate("a", requestTimeout=200) == []
    assert time.monotonic() - began > 0.15


@follows("job-workers")
@pytest.mark.parametrize("cause", ["created", "failed", "timed out"])
def test_long_poll_is_answered_when_a_job_becomes_available(cluster, clock, cause):
    cluster.run(service_task("first"), service_task("a"))
    if cause != "created":
        cluster.work("first")
        job = cluster.job("a", timeout=MINUTE)
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(cluster.activate, "a", requestTimeout=20_000)
        assert not wait([poll], timeout=0.05).done
        if cause == "created":
            cluster.work("first")
        elif cause == "failed":
            job.fail(retries=1)
        else:
            clock.advance(minutes=2)
        assert len(poll.result()) == 1


@follows("job-workers")
def test_two_long_polls_share_one_job(cluster):
    cluster.deploy(process("p", service_task("a")))
    with ThreadPoolExecutor() as pool:
        polls = [pool.submit(cluster.activate, "a", requestTimeout=20_000, maxJobsToActivate=1) for _ in range(2)]
        cluster.start()
        assert len(wait(polls, return_when=FIRST_COMPLETED).done) == 1
        cluster.start()
        assert len({job["jobKey"] for poll in polls for job in poll.result()}) == 2


@follows("gateway-service")
def test_finished_or_unknown_job_is_not_found(cluster, instance):
    for job in (cluster.work("a"), Job(cluster, {"jobKey": NO_SUCH_KEY})):
        job.complete(404)
        job.fail(404, retries=1)
        job.throw("X", 404)
        job.update(404, retries=1)


@follows("job-workers")
def test_failed_job_comes_back_with_the_retries_that_the_worker_set(cluster, instance):
    job = cluster.job("a")
    job.fail(retries=7)
    again = cluster.job("a")
    assert (again["jobKey"], again["retries"]) == (job["jobKey"], 7)


@follows("job-workers")
def test_back_off_delays_the_retry(cluster, clock, instance):
    job = cluster.job("a")
    job.fail(retries=2, retryBackOff=10 * MINUTE)
    clock.advance(minutes=9)
    cluster.no_job("a")
    job.complete(409)
    clock.advance(minutes=2)
    assert cluster.job("a")["retries"] == 2


@follows("job-workers")
def test_variables_of_a_failure_are_local_to_the_task(cluster, instance):
    cluster.job("a").fail(retries=1, variables={"x": "local", "progress": 5})
    assert cluster.work("a").variables == {"x": "local", "y": 2, "progress": 5}
    instance.completes().has(x=1, y=2)


@follows("job-workers")
@pytest.mark.parametrize("fields", [{"retries": 0}, {"retries": -1}, {}, {"retryBackOff": MINUTE}], ids=str)
def test_no_retries_raises_an_incident(cluster, instance, fields):
    job = cluster.job("a")
    job.fail(errorMessage="card declined", **fields)
    incident = instance.incident("JOB_NO_RETRIES", "a")
    assert (incident["errorMessage"], incident["jobKey"]) == ("card declined", job["jobKey"])
    instance.one("process-instances", hasIncident=True)
    cluster.no_job("a")
    job.complete(409)
    job.fail(409, retries=1)
    job.throw("X", 409)


@follows("incidents")
def test_job_incident_is_resolved_after_its_retries_are_raised(cluster, instance):
    job = cluster.job("a")
    job.fail(retries=0)
    path = f"/incidents/{instance.incident('JOB_NO_RETRIES', 'a')['incidentKey']}/resolution"
    cluster.call(path, {}, (400, 409))
    job.update(400, retries=0)
    job.update(retries=4)
    instance.set(instance.key, {"x": "fixed"})
    cluster.no_job("a")
    cluster.call(path, {}, 204)
    cluster.call(path, {}, 404)
    instance.one("process-instances", hasIncident=False)
    again = cluster.work("a")
    assert (again["jobKey"], again["retries"], again.variables["x"]) == (job["jobKey"], 4, "fixed")
    instance.completes()


@follows("incidents")
def test_incident_stops_only_its_own_path_and_ends_with_it(cluster):
    broken = service_task("a", boundaries=[boundary("on", signal("skip"))])
    instance = cluster.run(parallel("g", [broken, end_event("done")], service_task("b")))
    cluster.job("a").fail(retries=0)
    cluster.work("b")
    instance.passed("b").incident("JOB_NO_RETRIES", "a")
    cluster.broadcast("skip")
    instance.completes().one("incidents", state="RESOLVED")


@follows("job-workers")
def test_timeout_reassigns_the_job_at_no_cost_and_the_first_completion_wins(cluster, clock, instance):
    slow = cluster.job("a", timeout=10 * MINUTE)
    clock.advance(minutes=9)
    cluster.no_job("a")
    clock.advance(minutes=2)
    again = cluster.job("a")
    assert (again["jobKey"], again["retries"]) == (slow["jobKey"], 3)
    slow.complete(variables={"by": "slow"})
    again.complete(404, variables={"by": "again"})
    instance.completes().has(x=1, y=2, by="slow")


@follows("job-workers")
@pytest.mark.parametrize("minutes", [2, 30], ids=["shorter", "longer"])
def test_new_timeout_counts_from_now(cluster, clock, instance, minutes):
    job = cluster.job("a", timeout=10 * MINUTE)
    clock.advance(minutes=5)
    job.update(timeout=minutes * MINUTE)
    clock.advance(minutes=minutes, seconds=-1)
    cluster.no_job("a")
    clock.advance(seconds=2)
    cluster.job("a")


@follows("gateway-service")
def test_timeout_of_a_job_that_nobody_holds_cannot_change(cluster, instance):
    job = cluster.job("a")
    job.fail(retries=1)
    job.update((400, 409), timeout=MINUTE)


@follows("gateway-service")
def test_canceled_instance_takes_its_job_along(cluster, instance):
    job = cluster.job("a")
    instance.cancel().is_in("TERMINATED").cut_short("a").cancel(404)
    job.complete(404)


@follows("job-lease-token", since=(8, 10))
def test_lease_token_fences_off_an_earlier_activation(cluster, clock, instance):
    old = cluster.job("a", withLease=True, timeout=MINUTE)
    clock.advance(minutes=2)
    new = cluster.job("a", withLease=True)
    assert new["jobLeaseToken"] not in (None, old["jobLeaseToken"])
    for token in ({"jobLeaseToken": old["jobLeaseToken"]}, {}):
        old.complete(409, **token)
        old.fail(409, retries=1, **token)
        old.throw("X", 409, **token)
    new.complete(jobLeaseToken=new["jobLeaseToken"])
    instance.completes()


@follows("job-lease-token", since=(8, 10))
def test_job_once_leased_goes_only_to_polls_that_lease(cluster, instance):
    plain = cluster.job("a")
    assert plain["jobLeaseToken"] is None
    plain.fail(retries=3)
    leased = cluster.job("a", withLease=True)
    leased.fail(retries=3, jobLeaseToken=leased["jobLeaseToken"])
    cluster.no_job("a")
    cluster.job("a", withLease=True)
