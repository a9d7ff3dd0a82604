"""The queue as the gRPC calls that a worker makes. It runs in pyzeebe's environment.

grpcio's server takes more CPU for a job than pyzeebe does, and would set the pace. So this answers HTTP/2 frames
itself, and reads no headers. Only a job stream keeps to the client's window, so other answers must be small.
"""

import asyncio
import json
import struct
import sys
import time

import uvloop
from pyzeebe.proto import gateway_pb2

from benchmarks.standin.jobs import JOB_TYPE, serve

_JOB = {
    "type": JOB_TYPE,
    "bpmnProcessId": "order",
    "processDefinitionVersion": 1,
    "processDefinitionKey": 2251799813685000,
    "processInstanceKey": 2251799813685100,
    "elementId": "price",
    "elementInstanceKey": 2251799813685200,
    "customHeaders": "{}",
    "worker": "benchmark",
    "retries": 3,
    "tenantId": "<default>",
}

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_FRAME_HEAD = struct.Struct(">IBI")  # Length and type, flags, stream.
_MESSAGE_HEAD = struct.Struct(">?I")  # Compressed, length.
_DATA, _HEADERS, _SETTINGS, _PING, _WINDOW_UPDATE = 0, 1, 4, 6, 8
_END_STREAM, _ACK, _END_HEADERS = 1, 1, 4
_LARGEST_FRAME = 2**14
_WINDOW = 2**24
_SETTING = struct.Struct(">HI")
_INITIAL_WINDOW = 4
_ROOM_FOR_A_JOB = 1024
# In HPACK: `:status: 200` and `content-type: application/grpc`; `grpc-status: 0`.
_OK = b"\x88\x0f\x10\x10application/grpc"
_TRAILERS = b"\x00\x0bgrpc-status\x010"
# The first field of an activation is a string, and that of a completion a number.
_ACTIVATION = b"\x0a"


def _frame(kind, flags, stream, payload=b""):
    return _FRAME_HEAD.pack(len(payload) << 8 | kind, flags, stream) + payload


def _opens_job_stream(message):
    """Such a request begins as an activation does, but has no number of jobs."""
    return message.startswith(_ACTIVATION) and not gateway_pb2.ActivateJobsRequest.FromString(message).maxJobsToActivate


def _jobs(keys, variables, timeout):
    job = _JOB | {"variables": variables, "deadline": int(time.time() * 1000) + timeout}
    return [gateway_pb2.ActivatedJob(key=key, **job) for key in keys]


class Connection(asyncio.Protocol):
    def __init__(self, queue):
        self._queue = queue
        self._unread = bytearray()
        self._next_frame = len(_PREFACE)
        self._bodies = {}
        self._received = 0
        self._initial_window = 2**16 - 1
        self._job_stream, self._window_change = None, 0

    def connection_made(self, transport):
        self._transport = transport
        transport.write(_frame(_SETTINGS, 0, 0) + _frame(_WINDOW_UPDATE, 0, 0, (2 * _WINDOW).to_bytes(4)))

    def data_received(self, data):
        self._unread += data
        while (start := self._next_frame + _FRAME_HEAD.size) <= len(self._unread):
            head, flags, stream = _FRAME_HEAD.unpack_from(self._unread, self._next_frame)
            if (end := start + (head >> 8)) > len(self._unread):
                break
            self._on_frame(head & 0xFF, flags, stream, bytes(self._unread[start:end]))
            del self._unread[:end]
            self._next_frame = 0

    def _on_frame(self, kind, flags, stream, payload):
        if kind == _SETTINGS:
            self._initial_window = dict(_SETTING.iter_unpack(payload)).get(_INITIAL_WINDOW, self._initial_window)
        if kind == _WINDOW_UPDATE and stream == self._job_stream:
            self._queue.travel(self._change_window, int.from_bytes(payload))
        elif kind in (_SETTINGS, _PING) and not flags & _ACK:
            self._transport.write(_frame(kind, _ACK, 0, payload if kind == _PING else b""))
        elif kind == _DATA:
            self._received += len(payload)
            if self._received > _WINDOW:
                self._transport.write(_frame(_WINDOW_UPDATE, 0, 0, self._received.to_bytes(4)))
                self._received = 0
            self._bodies[stream] = self._bodies.get(stream, b"") + payload
            if flags & _END_STREAM:
                message = self._bodies.pop(stream)[_MESSAGE_HEAD.size :]
                if _opens_job_stream(message):
                    self._job_stream, self._window_change = stream, 0
                self._queue.travel(self._handle, stream, message)

    def _handle(self, stream, message):
        if stream == self._job_stream:
            self._open_job_stream(stream, gateway_pb2.StreamActivatedJobsRequest.FromString(message))
        elif message.startswith(_ACTIVATION):
            self._activate(stream, gateway_pb2.ActivateJobsRequest.FromString(message))
        else:
            completion = gateway_pb2.CompleteJobRequest.FromString(message)
            self._queue.complete(completion.jobKey, json.loads(completion.variables))
            self._answer(stream, b"")

    def _activate(self, stream, poll):
        def answer(keys, variables):
            jobs = _jobs(keys, variables, poll.timeout)
            self._answer(stream, gateway_pb2.ActivateJobsResponse(jobs=jobs).SerializeToString())

        wait = (poll.requestTimeout or 10_000) / 1000
        self._queue.poll(poll.type, poll.maxJobsToActivate, poll.fetchVariable, wait, answer)

    def _open_job_stream(self, stream, request):
        def has_room():
            return not self._transport.is_closing() and self._initial_window + self._window_change > _ROOM_FOR_A_JOB

        def push(keys, variables):
            message = _jobs(keys, variables, request.timeout)[0].SerializeToString()
            body = _MESSAGE_HEAD.pack(False, len(message)) + message
            self._change_window(-len(body))
            self._queue.send(self._transport, _frame(_DATA, 0, stream, body))

        self._queue.send(self._transport, _frame(_HEADERS, _END_HEADERS, stream, _OK))
        self._queue.stream(request.fetchVariable, has_room, push)

    def _change_window(self, change):
        self._window_change += change

    def _answer(self, stream, message):
        body = _MESSAGE_HEAD.pack(False, len(message)) + message
        frames = [
            _frame(_HEADERS, _END_HEADERS, stream, _OK),
            *(_frame(_DATA, 0, stream, body[at : at + _LARGEST_FRAME]) for at in range(0, len(body), _LARGEST_FRAME)),
            _frame(_HEADERS, _END_HEADERS | _END_STREAM, stream, _TRAILERS),
        ]
        self._queue.send(self._transport, b"".join(frames))


if __name__ == "__main__":
    uvloop.run(serve(Connection, **json.loads(sys.argv[1])))
