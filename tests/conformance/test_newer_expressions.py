"""What Camunda 8.9 and 8.10 let a model read and refer to."""

import json

import pytest

from tests.conformance.cluster import deployed
from tests.conformance.dmn import decisions, literal
from tests.conformance.pages import follows
from tests.support import bpmn as b


@follows("cluster-variables", since=(8, 9))
def test_cluster_variable_is_created_read_changed_and_deleted(cluster):
    name = cluster.name("limit")
    path, read = f"/cluster-variables/global/{name}", b.script_task("s", f"=camunda.vars.cluster.{name}.n")
    cluster.call("/cluster-variables/global", {"name": name, "value": {"n": 1}})
    cluster.call("/cluster-variables/global", {"name": name, "value": {"n": 9}}, 409)
    cluster.run(read).has(result=1)
    cluster.call(path, {"value": {"n": 2}}, method="PUT")
    cluster.start().has(result=2)
    cluster.sees(lambda: cluster.http.get(path).json().get("value"), '{"n":2}')
    [row] = cluster.call("/cluster-variables/search", {"filter": {"name": name}})["items"]
    assert (row["scope"], row["tenantId"]) == ("GLOBAL", None)
    cluster.call(path, status=204, method="DELETE")
    cluster.call(path, status=404, method="DELETE")
    cluster.start().has(result=None)
    cluster.sees(lambda: cluster.http.get(path).status_code, 404)


@follows("cluster-variables", since=(8, 9))
def test_tenants_variable_hides_the_global_one_from_that_tenant_only(tenants):
    first, second = tenants
    name = first.name("region")
    first.call("/cluster-variables/global", {"name": name, "value": "any"})
    first.call(f"/cluster-variables/tenants/{first.tenant}", {"name": name, "value": "eu"})
    read = b.script_task("s", f"=[camunda.vars.cluster.{name}, camunda.vars.tenant.{name}, camunda.vars.env.{name}]")
    first.run(read).has(result=["any", "eu", "eu"])
    second.run(read).has(result=["any", None, "any"])
    first.sees(lambda: first.http.get(f"/cluster-variables/tenants/{first.tenant}/{name}").json().get("value"), '"eu"')
    first.call(f"/cluster-variables/tenants/{second.tenant}/{name}", status=404, method="GET")


@follows("expressions", since=(8, 10))
def test_expression_reads_its_own_instance(cluster):
    cluster.deploy(
        b.process("p", b.script_task("s", "=[string(camunda.processInstance.key), camunda.processInstance.businessId]"))
    )
    answer = cluster.create(businessId=cluster.name("id"), awaitCompletion=True)
    assert answer["variables"] == {"result": [answer["processInstanceKey"], cluster.name("id")]}


@follows("choosing-the-resource-binding-type", since=(8, 10))
def test_version_tag_of_a_decision_may_be_an_expression(cluster):
    for tag, result in (("1.0", "1"), ("2.0", "2")):
        decision = literal("d", result)
        zeebe = {"xmlns:zeebe": b.NAMESPACES["xmlns:zeebe"]}
        decision.insert(0, b.xml("extensionElements", b.xml("zeebe:versionTag", value=tag, **zeebe)))
        cluster.deploy(decisions(decision))
    instance = cluster.run(b.business_rule_task("rule", "d", binding="versionTag", version_tag="=tag"))
    instance.resolve(instance.incident("EXTRACT_VALUE_ERROR", "rule"), tag="1.0")
    instance.completes().has(tag="1.0", result=1)


@follows("choosing-the-resource-binding-type", since=(8, 10))
def test_version_tag_of_a_called_process_is_plain_text(cluster):
    cluster.deploy(b.process("child", version_tag="v1"))
    call = b.call_activity("call", "child", binding="versionTag", version_tag="=tag")
    cluster.run(call, tag="v1").incident("CALLED_ELEMENT_ERROR", "call")


def calling(business_id):
    return b.element("callActivity", "call", b.xml("zeebe:calledElement", processId="child", businessId=business_id))


@follows("call-activities", since=(8, 10))
@pytest.mark.parametrize(("source", "expected"), [("007", "007"), ('="a" + "b"', "ab"), ("=null", None), ("", None)])
def test_call_activity_gives_its_child_a_business_id(cluster, source, expected):
    cluster.deploy(b.process("child"), b.process("p", calling(source)))
    cluster.create(businessId=cluster.name("parent"))
    assert cluster.instances("child", 1)[0].fields["businessId"] == expected


@follows("call-activities", since=(8, 10))
@pytest.mark.parametrize("source", ["=missing", "=1", "x" * 257], ids=["failed", "number", "too long"])
def test_unusable_business_id_raises_an_incident(cluster, source):
    cluster.deploy(b.process("child"))
    cluster.run(calling(source)).incident("EXTRACT_VALUE_ERROR", "call")


@follows("service-tasks")
def test_job_names_its_linked_resources_once_they_are_deployed(cluster):
    script = json.dumps({"id": cluster.name("robot")})
    link = b.xml("zeebe:linkedResource", resourceId=cluster.name("robot"), resourceType="RPA", linkName="main")
    instance = cluster.run(b.element("serviceTask", "a", b.xml("zeebe:linkedResources", link), type="a"))
    incident = instance.incident("RESOURCE_NOT_FOUND", "a")
    [resource] = deployed(cluster.deploy_files({"robot.rpa": script}), "resource")
    instance.resolve(incident)
    links = json.loads(cluster.job("a")["customHeaders"]["linkedResources"])
    assert links == [{"resourceKey": resource["resourceKey"], "resourceType": "RPA", "linkName": "main"}]
    cluster.sees(lambda: cluster.http.get(f"/resources/{resource['resourceKey']}/content").text, script)


@follows("service-tasks", since=(8, 10))
def test_any_other_file_is_a_resource_named_after_the_file(cluster):
    name = cluster.name("prompt") + ".md"
    [resource] = deployed(cluster.deploy_files({name: "Be brief."}), "resource")
    assert resource["resourceId"] == name
    cluster.sees(lambda: cluster.http.get(f"/resources/{resource['resourceKey']}/content/binary").text, "Be brief.")


@follows("ad-hoc-subprocesses")
def test_tools_list_the_parameters_of_their_from_ai_calls(cluster):
    inputs = {
        "url": '="https://" + fromAi(toolCall.host, "The host")',
        "body": '={n: [fromAi(value: n, type: "integer", schema: {enum: [-1, 2.5]}, options: {required: false})]}',
    }
    cluster.run(b.ad_hoc("tools", b.service_task("a", inputs=inputs), type="agent"))
    [tool] = cluster.job("agent").variables["adHocSubProcessElements"]
    assert tool["parameters"] == [
        {"name": "toolCall.host", "description": "The host"},
        {"name": "n", "type": "integer", "schema": {"enum": [-1, 2.5]}, "options": {"required": False}},
    ]
