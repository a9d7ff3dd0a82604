"""The Java client brings Zeebe's checks of a model's structure. What they refuse, the engine must refuse too."""

from xml.dom import minidom

import pytest

from tests.clients.jvm import run_java
from tests.conformance.cluster import connect
from tests.support import bpmn as b

KEYED = b.message("m", "=key")
LINKED = b.xml("zeebe:linkedResource", resourceId="r", resourceType="RPA", bindingType="latest")
ROWS = {
    "job": [b.service_task("a", retries=2, headers={"k": "v"}, inputs={"i": "=1"}, listeners=[("start", "l")])],
    "send": [b.send_task("a"), b.receive_task("r", KEYED), b.end_event("e", b.message(), type="t")],
    "script": [b.script_task("a", "=1"), b.business_rule_task("d", "d", binding="versionTag", version_tag="v")],
    "user": [b.user_task("a", assignee="kim", priority=1, task_listeners=[("creating", "l")])],
    "call": [b.call_activity("a", "child", loop=b.multi_instance("=xs", "x", output=("ys", "=y"), until="=true"))],
    "exclusive": [b.exclusive("g", b.when("=x", b.task("a")), b.otherwise())],
    "inclusive": [b.inclusive("g", b.when("=x", b.task("a")), b.otherwise())],
    "race": [b.event_gateway("g", b.catch_event("m", KEYED), b.catch_event("t", b.timer("PT1H")))],
    "starts": [
        b.start_event("m", b.message("m")),
        b.start_event("s", b.signal("s")),
        b.throw_event("t", b.signal("t")),
    ],
    "error": [b.sub_process("s", b.end_event("e", b.error("X")), boundaries=[b.boundary("on", b.error("X"))])],
    "escalation": [
        b.throw_event("up", b.escalation("X")),
        b.event_sub_process("e", b.start_event("on", b.escalation("X"), interrupting=False)),
    ],
    "cycle": [b.task("a", boundaries=[b.boundary("on", b.timer(cycle="R/PT1H"), interrupting=False)])],
    "link": [b.throw_event("t", b.link("L")), b.catch_event("c", b.link("L"))],
    "undo": [b.task("a", undo=b.service_task("u")), b.throw_event("t", b.compensation("a"))],
    "conditional": [b.catch_event("c", b.conditional("=x", "create"))],
    "form": [b.element("userTask", "a", b.xml("zeebe:userTask"), b.xml("zeebe:formDefinition", formId="f"))],
    "linked": [b.element("serviceTask", "a", b.xml("zeebe:linkedResources", LINKED), type="a")],
    "ad-hoc": [b.ad_hoc("h", b.task("a"), active='=["a"]', until="=true", output=("ys", "=y"))],
}
MODELS = {name: b.process("p", *row) for name, row in ROWS.items()}


def damaged(text):
    """The model without each element or attribute in turn, and with each attribute empty."""
    for n, element in enumerate(minidom.parseString(text).getElementsByTagName("*")[1:], 1):
        if element.tagName in ("bpmn:incoming", "bpmn:outgoing"):  # They only repeat what the flows say.
            continue
        names = list(element.attributes.keys())
        for action, name in [("drop", ""), *((action, name) for name in names for action in ("unset", "empty"))]:
            document = minidom.parseString(text)
            target = document.getElementsByTagName("*")[n]
            if action == "drop":
                target.parentNode.removeChild(target)
            elif action == "unset":
                target.removeAttribute(name)
            else:
                target.setAttribute(name, "")
            yield f"{n}.{action}.{element.localName}.{name.replace(':', '-')}", document.toxml()


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """What the library finds wrong with each file; nothing, if it is empty."""
    folder = tmp_path_factory.mktemp("models")
    for model, text in MODELS.items():
        for name, content in [("whole", text), *damaged(text)]:
            (folder / f"{model}.{name}.bpmn").write_text(content)
    lines = [line.split("\t") for line in run_java("Validate", folder)]
    return {folder / name: faults for name, faults in sorted(lines)}


def test_library_accepts_what_the_tests_builder_makes(verdicts):
    assert [faults for path, faults in verdicts.items() if ".whole." in path.name] == [""] * len(MODELS)


def test_engine_refuses_what_the_library_refuses(verdicts, address):
    with connect(address) as http:
        statuses = {
            path: http.post("/deployments", files={"resources": (path.name, path.read_bytes())}).status_code
            for path in verdicts
        }
    assert sum(map(bool, verdicts.values())) > len(verdicts) / 2
    assert {path.name: faults for path, faults in verdicts.items() if faults and statuses[path] != 400} == {}
    assert {status for path, status in statuses.items() if ".whole." in path.name} == {200}
    assert set(statuses.values()) == {200, 400}
