"""The paths that the authors of camunda-community-hub/bpmn-driven-testing expect of their models can be walked."""

import json
from xml.etree import ElementTree

import pytest

from tests.conformance.cluster import CONTAINERS, Instance, Job
from tests.support.bpmn import end_event, error, escalation, exclusive, otherwise, process, service_task, when
from tests.support.needs import shared

FOLDER = shared("models/bpmn-driven-testing")
PATHS = [
    pytest.param(file, [node.text for node in path], id=f"{file.stem}-{n}")
    for file in sorted(FOLDER.glob("*.bpmn"))
    for n, path in enumerate(ElementTree.parse(file).iterfind(".//{*}testCase/{*}path"), 1)
]

# The called process that is not supplied. Like the one that is, it ends as its job's variable `end` says.
ADVANCED = process(
    "advanced",
    service_task("stub"),
    exclusive(
        "how",
        when('=end = "error"', end_event("error", error("advancedError"))),
        when('=end = "escalation"', end_event("escalation", escalation("advancedEscalation"))),
        otherwise(),
    ),
)
LINKED_FORM = json.dumps({"id": "simpleUserTask", "type": "default", "components": []})


class Walk:
    """Does at each wait state what leads on along the path."""

    def __init__(self, cluster, clock, file, path):
        self.cluster, self.clock, self.path = cluster, clock, path
        document = ElementTree.parse(file)
        self.process_id = document.find("{*}process").get("id")
        self.nodes = {each.get("id"): each for each in document.iter()}
        endings = [self.kind(id) for id in path[1:] if self.kind(id) in ("error", "escalation", "signal", "terminate")]
        self.ending = {"end": [*endings, "none"][0], "error": "error" in endings}

    def definition(self, id):
        return next((each for each in self.nodes[id] if each.tag.endswith("EventDefinition")), self.nodes[id])

    def kind(self, id):
        return self.definition(id).tag.split("}")[1].removesuffix("EventDefinition")

    def declared(self, id, kind):
        return self.nodes[self.definition(id).get(f"{kind}Ref")]

    def start(self):
        first = self.path[0]
        variables = {"elements": [1, 2], "nestedElements": [1, 2], **self.ending}
        if self.kind(first) == "startEvent":
            return self.cluster.start(self.process_id, **variables)
        if not self.nodes[first].tag.endswith("startEvent"):
            instructions = [{"elementId": first}]
            answer = self.cluster.create(self.process_id, variables=variables, startInstructions=instructions)
            return Instance(self.cluster, answer)
        self.trigger(first)
        return Instance(self.cluster, self.cluster.one("element-instances", elementId=first))

    def trigger(self, id):
        if self.kind(id) == "timer":
            self.clock.advance(days=1)
        elif self.kind(id) == "signal":
            self.cluster.broadcast(self.declared(id, "signal").get("name"))
        else:
            message = self.declared(id, "message")
            keys = [each.get("correlationKey").strip('="') for each in message.iterfind(".//{*}subscription")]
            self.cluster.publish(message.get("name"), *keys)

    def leave(self, instance, element):
        id, key = element["elementId"], element["elementInstanceKey"]
        after = self.path[self.path.index(id) + 1 :]
        edge = after[0] if after and self.nodes[after[0]].get("attachedToRef") == id else None
        if element["type"] == "EVENT_BASED_GATEWAY" or (edge and self.kind(edge) in ("timer", "message", "signal")):
            self.trigger(after[0])
        elif element["type"] in ("INTERMEDIATE_CATCH_EVENT", "RECEIVE_TASK"):
            self.trigger(id)
        elif element["type"] == "CALL_ACTIVITY":
            child = Instance(self.cluster, self.cluster.one("process-instances", parentElementInstanceKey=key))
            Job(self.cluster, child.one("jobs")).complete(variables=self.ending)
        elif edge:
            job = Job(self.cluster, instance.one("jobs", elementInstanceKey=key))
            job.throw(self.declared(edge, "error").get("errorCode"))
        else:
            Job(self.cluster, instance.one("jobs", elementInstanceKey=key)).complete(variables=self.ending)

    def run(self):
        """The instance, and the elements that it came to, in order and each once."""
        instance = self.start()
        for _ in range(20):
            items = [item for item in instance.search("element-instances") if item["type"] not in CONTAINERS]
            items.sort(key=lambda item: int(item["elementInstanceKey"]))
            visited = list(dict.fromkeys(item["elementId"] for item in items))
            active = [item for item in items if item["state"] == "ACTIVE"]
            stops_here = self.path[-1] in visited and self.kind(self.path[-1]) != "message"
            if not active or stops_here:
                return instance, visited
            self.leave(instance, active[0])
        pytest.fail(f"still walking after {visited}")


def test_every_path_is_there():
    assert len(PATHS) == 40


@pytest.mark.parametrize(("file", "path"), PATHS)
def test_path(cluster, file, path):
    called = FOLDER / "callActivitySubProcess.bpmn"
    files = {each.name: each.read_bytes() for each in (called, file)}
    clock = cluster.pin_clock()
    try:
        cluster.deploy_files({**files, "advanced.bpmn": ADVANCED, "linked.form": LINKED_FORM})
        walk = Walk(cluster, clock, file, path)
        instance, visited = walk.run()
    finally:
        clock.close()
    if not walk.nodes[path[-1]].tag.endswith("endEvent"):
        assert visited[: len(path)] == path
        return
    assert visited == path
    if walk.kind(path[-1]) == "error":
        instance.incident("UNHANDLED_ERROR_EVENT", path[-1])  # The model expects a caller to catch it.
    else:
        instance.completes()
