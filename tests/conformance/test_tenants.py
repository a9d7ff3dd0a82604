from collections import Counter

import pytest

from tests.conformance.cluster import MINUTE, Cluster
from tests.conformance.dmn import decisions, literal
from tests.conformance.pages import follows
from tests.support.bpmn import (
    call_activity,
    catch_event,
    message,
    parallel,
    process,
    service_task,
    signal,
    start_event,
    task,
    user_task,
)


@follows("multi-tenancy")
def test_definitions_and_versions_belong_to_a_tenant(tenants):
    red, blue = tenants
    red.deploy(process("p", task("a")))
    red.deploy(process("p", task("b")), decisions(literal("d", "1")))
    blue.create(status=404)
    blue.evaluate("d", status=404)
    blue.deploy(process("p", task("b")))
    answers = [each.create() for each in tenants]
    assert [(each["tenantId"], each["processDefinitionVersion"]) for each in answers] == [
        (red.tenant, 2),
        (blue.tenant, 1),
    ]


@follows("multi-tenancy")
def test_poll_gets_the_jobs_of_the_tenants_that_it_names(tenants):
    red, blue = tenants
    for each in tenants:
        each.run(service_task("a")).waits_at("a")
        each.start().waits_at("a")
    assert blue.job("a")["tenantId"] == blue.tenant
    rest = red.jobs("a", 3, tenantIds=[red.tenant, blue.tenant])
    assert Counter(job["tenantId"] for job in rest) == {red.tenant: 2, blue.tenant: 1}


@follows("multi-tenancy")
def test_messages_and_signals_stay_in_their_tenant(tenants):
    red, blue = tenants
    instance = red.run(parallel("g", catch_event("m", message("m", "=1")), catch_event("s", signal("s"))))
    instance.waits_at("m", "s")
    blue.publish("m", "1", messageId="once", timeToLive=MINUTE)
    blue.broadcast("s")
    instance.waits_at("m", "s")
    red.publish("m", "1", messageId="once", timeToLive=MINUTE)
    red.broadcast("s")
    instance.completes()


@follows("multi-tenancy")
def test_start_events_stay_in_their_tenant(tenants):
    red, blue = tenants
    for each in tenants:
        each.deploy(process("p", start_event("m", message("m")), start_event("s", signal("s"))))
    red.send("m", "")
    red.broadcast("s")
    red.instances("p", 2)
    blue.instances("p", 0)


@follows("multi-tenancy")
def test_call_activity_looks_in_its_own_tenant_and_its_data_inherits_it(tenants):
    red, blue = tenants
    blue.deploy(process("child"))
    instance = red.run(call_activity("call", "child"))
    incident = instance.incident("CALLED_ELEMENT_ERROR", "call")
    red.deploy(process("child", user_task("review")))
    assert incident["tenantId"] == instance.resolve(incident).child().user_task()["tenantId"] == red.tenant


@follows("gateway-service")
@pytest.mark.parametrize("tenant", [None, "has space", "x" * 32])
def test_with_multi_tenancy_a_command_needs_a_valid_tenant(tenants, tenant):
    stranger = Cluster(tenants[0].http, tenant=tenant)
    stranger.deploy(process("p"), status=400)
    stranger.create(status=400)
    stranger.publish("m", status=400)
    stranger.activate("a", status=400)


@follows("gateway-service")
def test_without_multi_tenancy_there_is_only_the_default_tenant(single_tenant):
    assert single_tenant.deploy(process("p"))["tenantId"] == "<default>"
    assert single_tenant.create(tenantId="<default>")["tenantId"] == "<default>"
    single_tenant.create(status=400, tenantId="red")
    single_tenant.activate("a", status=400, tenantIds=["red"])
