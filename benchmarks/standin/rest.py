"""The queue as Camunda 8's REST API, straight on a socket: a web framework would cost more than the worker does."""

import asyncio
import json
import sys
import time

import httptools
import uvloop

from benchmarks.standin.jobs import JOB_TYPE, serve

_INSTANCE = {
    "processDefinitionId": "order",
    "processDefinitionVersion": 1,
    "processDefinitionKey": "2251799813685000",
    "processInstanceKey": "2251799813685100",
    "tenantId": "<default>",
    "businessId": None,
    "tags": [],
}
_JOB = _INSTANCE | {
    "type": JOB_TYPE,
    "elementId": "price",
    "elementInstanceKey": "2251799813685200",
    "rootProcessInstanceKey": "2251799813685100",
    "physicalTenantId": "default",
    "customHeaders": {},
    "worker": "benchmark",
    "retries": 3,
    "priority": 0,
    "kind": "BPMN_ELEMENT",
    "listenerEventType": "UNSPECIFIED",
    "userTask": None,
    "jobLeaseToken": None,
}
_JOB_FIELDS = json.dumps(_JOB, separators=(",", ":"))[1:-1]
_NO_CONTENT = b"HTTP/1.1 204 No Content\r\n\r\n"


def _ok(text):
    body = text.encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)


_TOPOLOGY = _ok(json.dumps({"gatewayVersion": "8.10.0"}))
_STARTED = _ok(json.dumps(_INSTANCE | {"variables": {}}))


class Connection(asyncio.Protocol):
    def __init__(self, queue):
        self._queue = queue
        self._parser = httptools.HttpRequestParser(self)
        self._path, self._body = b"", []

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_url(self, part):
        self._path += part

    def on_body(self, part):
        self._body.append(part)

    def on_message_complete(self):
        self._queue.travel(self._handle, self._path.decode(), b"".join(self._body))
        self._path, self._body = b"", []

    def _handle(self, path, body):
        answer = _NO_CONTENT
        match path.split("/")[2:]:
            case ["jobs", key, "completion"]:
                self._queue.complete(int(key), json.loads(body).get("variables") or {})
            case ["jobs", "activation"]:
                return self._activate(json.loads(body))
            case ["jobs", key, "failure"]:
                failure = json.loads(body)
                self._queue.fail(int(key), failure["retries"] == _JOB["retries"], failure["retryBackOff"] / 1000)
            case ["jobs", _]:
                pass  # A renewal. Leases never end here.
            case ["process-instances"]:
                self._queue.start()
                answer = _STARTED
            case ["topology"]:
                answer = _TOPOLOGY
            case _:
                answer = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"
        return self._queue.send(self._transport, answer)

    def _activate(self, poll):
        def answer(keys, variables):
            rest = f'"deadline":{int(time.time() * 1000) + poll["timeout"]},{_JOB_FIELDS},"variables":{variables}'
            jobs = ",".join([f'{{"jobKey":"{key}",{rest}}}' for key in keys])
            self._queue.send(self._transport, _ok(f'{{"jobs":[{jobs}]}}'))

        wait = (poll.get("requestTimeout") or 10_000) / 1000
        self._queue.poll(poll["type"], poll["maxJobsToActivate"], poll.get("fetchVariable"), max(wait, 0), answer)


if __name__ == "__main__":
    uvloop.run(serve(Connection, **json.loads(sys.argv[1])))
