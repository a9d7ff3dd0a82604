"""Drives any Camunda 8 cluster over REST, with plain httpx.

Tests use short names. Those that a whole cluster shares (process and decision ids, job types, message and signal
names) get a suffix on their way in, so runs never meet. Every check polls, since searches lag behind the engine.
"""

import json
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from uuid import uuid4
from xml.dom import minidom

import httpx
import pytest

from tests.support.bpmn import process

SHARED_NAMES = {
    "bpmn:process": "id",
    "bpmn:message": "name",
    "bpmn:signal": "name",
    "zeebe:taskDefinition": "type",
    "zeebe:executionListener": "type",
    "zeebe:taskListener": "type",
    "zeebe:calledElement": "processId",
    "zeebe:calledDecision": "decisionId",
    "zeebe:formDefinition": "formId",
    "definitions": "id",
    "decision": "id",
}
CONTAINERS = {
    "SUB_PROCESS",
    "EVENT_SUB_PROCESS",
    "MULTI_INSTANCE_BODY",
    "AD_HOC_SUB_PROCESS",
    "AD_HOC_SUB_PROCESS_INNER_INSTANCE",
}
MINUTE = 60_000
DAY = 24 * 60 * MINUTE


def connect(address, authorization=None):
    base = address.rstrip("/").removesuffix("/v2") + "/v2"
    headers = {"Authorization": authorization} if authorization else {}
    return httpx.Client(base_url=base, headers=headers, timeout=60, trust_env=address.startswith("https:"))


def present(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def checked(response, status):
    """The body of a response that has the status, or one of the statuses."""
    request = response.request
    allowed = status if isinstance(status, tuple) else (status,)
    assert response.status_code in allowed, (
        f"{request.method} {request.url.path} gave {response.status_code}, not {status}: {response.text}"
    )
    return response.json() if response.content else None


class Cluster:
    def __init__(self, http, *, tenant=None, suffix=None, patience=5, quiet=0):
        self.http, self.tenant, self.patience, self.quiet = http, tenant, patience, quiet
        self.suffix = f"_{uuid4().hex[:10]}" if suffix is None else suffix
        self.process_ids = set()

    def close(self):
        """Cancels what the test left running."""
        for id in self.process_ids:
            for item in self.search("process-instances", processDefinitionId=id, state="ACTIVE"):
                self.http.post(f"/process-instances/{item['processInstanceKey']}/cancellation", json={})

    def name(self, short):
        if short.startswith("="):
            return f'=({short[1:]}) + "{self.suffix}"'
        return short + self.suffix

    def call(self, path, body=None, status=200, method="POST"):
        return checked(self.http.request(method, path, json=body), status)

    def command(self, path, status=200, **fields):
        return self.call(path, present(**{"tenantId": self.tenant, **fields}), status)

    def until(self, look, accept=bool, wanted="something"):
        deadline = time.monotonic() + self.patience
        while not accept(seen := look()):
            assert time.monotonic() < deadline, f"wanted {wanted}, but saw {seen!r}"
            time.sleep(self.patience / 200)
        return seen

    def sees(self, look, expected):
        return self.until(look, lambda seen: seen == expected, repr(expected))

    def still_sees(self, look, expected):
        """For what must not change: looks again once the cluster has had time to change it."""
        self.sees(look, expected)
        time.sleep(self.quiet)
        seen = look()
        assert seen == expected, f"wanted {expected!r} to last, but saw {seen!r}"

    # Resources

    def unique(self, text):
        document = minidom.parseString(text)
        required = {each.getAttribute("href")[1:] for each in document.getElementsByTagName("requiredDecision")}
        for tag, attribute in SHARED_NAMES.items():
            for element in document.getElementsByTagName(tag):
                short = element.getAttribute(attribute)
                if short and short not in required:  # FEEL reads a required decision by its id.
                    element.setAttribute(attribute, self.name(short))
        return document.toxml()

    def deploy(self, *texts, status=200):
        kinds = ["bpmn" if "<bpmn:definitions" in text else "dmn" for text in texts]
        files = {f"model-{n}.{kinds[n]}": self.unique(text) for n, text in enumerate(texts)}
        return self.deploy_files(files, status)

    def deploy_files(self, files, status=200):
        parts = [("resources", file) for file in files.items()]
        answer = checked(self.http.post("/deployments", files=parts, data=present(tenantId=self.tenant)), status)
        self.process_ids.update(each["processDefinitionId"] for each in deployed(answer, "processDefinition"))
        return answer

    def refuses(self, *row):
        return self.deploy(process("p", *row), status=400)["detail"]

    def evaluate(self, id, variables=None, status=200):
        path = "/decision-definitions/evaluation"
        return self.command(path, status, decisionDefinitionId=self.name(id), variables=variables)

    # Instances

    def create(self, id="p", status=200, **fields):
        return self.command("/process-instances", status, processDefinitionId=self.name(id), **fields)

    def start(self, id="p", /, **variables):
        return Instance(self, self.create(id, variables=variables))

    def run(self, *row, **variables):
        """Deploys the row as the process `p`, and starts it."""
        self.deploy(process("p", *row))
        return self.start(**variables)

    def instances(self, id, count):
        """The instances of a process, oldest first, once there are just that many."""

        def look():
            return self.search("process-instances", processDefinitionId=self.name(id))

        self.still_sees(lambda: len(look()), count)
        return [Instance(self, item) for item in sorted(look(), key=lambda item: item["startDate"])]

    def search(self, kind, **filter):
        body = {"filter": present(tenantId=self.tenant, **filter), "page": {"limit": 1000}}
        return self.call(f"/{kind}/search", body)["items"]

    def one(self, kind, **filter):
        return self.until(lambda: self.search(kind, **filter), lambda items: len(items) == 1, f"one of {kind}")[0]

    # Events

    def publish(self, name, key=None, status=200, **fields):
        return self.command("/messages/publication", status, name=self.name(name), correlationKey=key, **fields)

    def send(self, name, key, /, **variables):
        """Publishes with time to live, as a subscription on another partition may not be open yet."""
        return self.publish(name, key, timeToLive=MINUTE, variables=variables)

    def broadcast(self, name, /, **variables):
        return self.command("/signals/broadcast", signalName=self.name(name), variables=variables)

    def pin_clock(self):
        return Clock(self)

    # Jobs

    def activate(self, type, status=200, **fields):
        tenants = [self.tenant] if self.tenant else None
        defaults = {"timeout": 365 * DAY, "maxJobsToActivate": 100, "requestTimeout": -1, "tenantIds": tenants}
        answer = self.call("/jobs/activation", present(**{"type": self.name(type), **defaults, **fields}), status)
        return [Job(self, job) for job in answer["jobs"]] if status == 200 else answer

    def jobs(self, type, count, **fields):
        found = []

        def look():
            found.extend(self.activate(type, maxJobsToActivate=count - len(found), **fields))
            return found

        return self.until(look, lambda jobs: len(jobs) == count, f"{count} of the job {type}")

    def job(self, type, **fields):
        return self.jobs(type, 1, **fields)[0]

    def no_job(self, type, **fields):
        self.still_sees(lambda: self.activate(type, **fields), [])

    def work(self, type, /, **variables):
        job = self.job(type)
        job.complete(variables=variables)
        return job


def deployed(answer, kind):
    return [item[kind] for item in answer.get("deployments", ()) if item.get(kind)]


class Clock:
    def __init__(self, cluster):
        self.cluster = cluster
        self.now = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
        if self._pin().status_code in (403, 404):
            pytest.skip("the cluster does not let its clock be moved")
        self.advance()

    @property
    def millis(self):
        return round(self.now.timestamp() * 1000)

    def _pin(self):
        return self.cluster.http.put("/clock", json={"timestamp": self.millis})

    def advance(self, **duration):
        self.now += timedelta(**duration)
        checked(self._pin(), 204)
        time.sleep(self.cluster.quiet)  # The other partitions hear of it later.

    def after(self, **duration):
        return (self.now + timedelta(**duration)).strftime("%Y-%m-%dT%H:%M:%SZ")

    def close(self):
        self.cluster.call("/clock/reset", status=204)


class Job(dict):
    def __init__(self, cluster, fields):
        super().__init__(fields)
        self.cluster, self.path, self.variables = cluster, f"/jobs/{self['jobKey']}", self.get("variables")

    def complete(self, status=204, **fields):
        return self.cluster.call(f"{self.path}/completion", fields, status)

    def fail(self, status=204, **fields):
        return self.cluster.call(f"{self.path}/failure", fields, status)

    def throw(self, code, status=204, **fields):
        return self.cluster.call(f"{self.path}/error", {"errorCode": code, **fields}, status)

    def update(self, status=204, **changeset):
        return self.cluster.call(self.path, {"changeset": changeset}, status, "PATCH")


class Instance:
    """Its checks wait until they hold, and return the instance."""

    def __init__(self, cluster, fields):
        self.cluster, self.fields, self.key = cluster, fields, fields["processInstanceKey"]

    def search(self, kind, **filter):
        return self.cluster.search(kind, processInstanceKey=self.key, **filter)

    def one(self, kind, **filter):
        return self.cluster.one(kind, processInstanceKey=self.key, **filter)

    def elements(self, *states):
        items = self.search("element-instances")
        counted = [item for item in items if item["type"] != "MULTI_INSTANCE_BODY"]
        return Counter(item["elementId"] for item in counted if item["state"] in states)

    def variables(self, scope=None):
        return {
            item["name"]: json.loads(item["value"]) for item in self.search("variables", scopeKey=scope or self.key)
        }

    def waits_at(self, *ids):
        """Exactly these tasks, events and gateways are active."""

        def look():
            items = self.search("element-instances", state="ACTIVE")
            return sorted(item["elementId"] for item in items if item["type"] not in CONTAINERS)

        self.cluster.still_sees(look, sorted(ids))
        return self

    def _counts(self, ids, state):
        self.cluster.sees(lambda: {id: n for id, n in self.elements(state).items() if id in ids}, dict(Counter(ids)))
        return self

    def passed(self, *ids):
        """Each was completed as many times as it is named."""
        return self._counts(ids, "COMPLETED")

    def cut_short(self, *ids):
        return self._counts(ids, "TERMINATED")

    def never_reached(self, *ids):
        self.cluster.still_sees(lambda: set(ids) & set(self.elements("ACTIVE", "COMPLETED", "TERMINATED")), set())
        return self

    def is_in(self, state):
        self.cluster.still_sees(lambda: [item["state"] for item in self.search("process-instances")], [state])
        return self

    def completes(self):
        return self.is_in("COMPLETED")

    def has(self, /, **variables):
        """Its root scope holds exactly these."""
        self.cluster.still_sees(self.variables, variables)
        return self

    def incident(self, type, element):
        incident = self.one("incidents", state="ACTIVE")
        assert (incident["errorType"], incident["elementId"]) == (type, element), incident
        return incident

    def resolve(self, incident, /, **variables):
        """Sets the variables, gives the incident's job a retry if it has a job, and resolves."""
        if variables:
            self.set(self.key, variables)
        if incident["errorType"].endswith("NO_RETRIES"):
            Job(self.cluster, incident).update(retries=1)
        self.cluster.call(f"/incidents/{incident['incidentKey']}/resolution", {}, 204)
        self.one("incidents", incidentKey=incident["incidentKey"], state="RESOLVED")
        return self

    def set(self, scope, variables, status=204, **fields):
        self.cluster.call(f"/element-instances/{scope}/variables", {"variables": variables, **fields}, status, "PUT")

    def cancel(self, status=204):
        self.cluster.call(f"/process-instances/{self.key}/cancellation", {}, status)
        return self

    def child(self):
        return Instance(self.cluster, self.cluster.one("process-instances", parentProcessInstanceKey=self.key))

    def user_task(self, state="CREATED"):
        return self.one("user-tasks", state=state)
