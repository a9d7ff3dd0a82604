"""The scenarios of camunda-community-hub/zeebe-spec give their authors' outcomes."""

import json
from contextlib import nullcontext
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.needs import shared

FOLDER = shared("models/zeebe-spec")
CASES = [
    pytest.param(path.stem, case, id=f"{path.stem}: {case['name']}")
    for path in sorted(FOLDER.glob("*.yaml"))
    for case in yaml.safe_load(path.read_text())["testCases"]
]
STATES = {"activated": "ACTIVE", "completed": "COMPLETED", "terminated": "TERMINATED"}

# These are zeebe-spec's own tests of a failing verification: the message tells which step must fail, and how.
FAILING = {
    ("demo-fail-verification", "fail-verification"): r"wanted \['COMPLETED'\], but saw \['ACTIVE'\]",
    ("junit-extension-demo", "has variable from task"): "wanted 1, but saw 2",
    # Nothing in this scenario cancels the instance that it expects to be terminated.
    ("demo2", "complete process"): r"wanted \['TERMINATED'\], but saw \['COMPLETED'\]",
}


class Scenario:
    """One method for each action and verification. As in zeebe-spec, a job action opens a worker that stays open."""

    def __init__(self, cluster):
        self.cluster, self.instances, self.ids = cluster, {}, {}
        self.workers = {"external-worker": lambda job: job.complete(variables={"x": job.variables["x"] + 1})}
        self.models = {}
        for path in FOLDER.glob("*.bpmn"):
            cluster.deploy_files({path.name: path.read_bytes()})
            model = ElementTree.parse(path).find("{*}process")
            self.models[model.get("id")] = {each.get("name"): each.get("id") for each in model.iter()}

    def perform(self, step):
        args = dict(step.get("args", {}))
        if "variables" in args:
            args["variables"] = json.loads(args["variables"])
        alias = args.pop("process", None) or args.pop("process-instance", None)
        self.instance = self.instances.get(alias)
        if "element_name" in args:
            args["element_id"] = self.ids[args.pop("element_name")]
        getattr(self, (step.get("action") or step["verification"]).replace("-", "_"))(**args)
        while jobs := [(work, job) for type, work in self.workers.items() for job in self.cluster.activate(type)]:
            for work, job in jobs:
                work(job)

    def create_instance(self, bpmn_process_id, variables=None, process_instance_alias=None):
        self.ids = self.models[bpmn_process_id]
        instance = self.cluster.start(bpmn_process_id, **variables or {})
        self.instances[None] = self.instances[process_instance_alias] = instance

    def complete_task(self, job_type, variables=None):
        self.workers[job_type] = lambda job: job.complete(variables=variables)

    def throw_error(self, job_type, error_code):
        self.workers[job_type] = lambda job: job.throw(error_code)

    def publish_message(self, message_name, correlation_key, variables):
        self.cluster.send(message_name, correlation_key, **variables)

    def process_instance_state(self, state):
        self.instance.is_in(STATES[state])

    def element_instance_state(self, element_id, state):
        def look():
            return [item["state"] for item in self.instance.search("element-instances", elementId=element_id)]

        self.cluster.sees(look, [STATES[state]])

    await_element_instance_state = element_instance_state

    def process_instance_variable(self, name, value):
        self.cluster.sees(lambda: self.instance.variables().get(name), json.loads(value))

    def no_process_instance_variable(self, name, element_id, value=None):
        scope = self.instance.one("element-instances", elementId=element_id)["elementInstanceKey"]
        assert name not in self.instance.variables(scope)

    def incident_state(self, error_type, error_message, state, element_id):
        # Zeebe has reworded the message since; both wordings quote the expression.
        assert state == "created"
        assert error_message.split("'")[1] in self.instance.incident(error_type, element_id)["errorMessage"]


def test_every_scenario_is_there():
    assert len({case.values[0] for case in CASES}) == 16


@pytest.mark.parametrize(("file", "case"), CASES)
def test_scenario(cluster, file, case):
    scenario = Scenario(cluster)
    failure = FAILING.get((file, case["name"]))
    if failure:
        cluster.patience = 0.1
    with pytest.raises(AssertionError, match=failure) if failure else nullcontext():
        for step in case.get("instructions") or case["actions"] + case["verifications"]:
            scenario.perform(step)
