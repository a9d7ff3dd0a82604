"""A stand-in for grpcio's channels, for virtual time. The messages, and the code at both ends, are the real ones."""

import asyncio
import time
from contextlib import aclosing

import grpc

from fastapi_zeebe._embedded.grpc.calls import CALLS
from fastapi_zeebe._embedded.grpc.messages import decode, encode

CHANNELS = "fastapi_zeebe._client.grpc.streams.Channels"
_WINDOW = 8  # Jobs that may be on their way or unread.


class Link:
    """The way from one replica to a gateway. Patch `CHANNELS` with a function that returns it.

    Attributes:
        streams: Every stream that was opened.
        read: For each job that the worker has read: when, and its fields.
        down: Streams cannot connect.
        stalled_until: Nothing arrives before this time.
    """

    def __init__(self, gateway, one_way=0.01):
        self.gateway, self.one_way = gateway, one_way
        self.streams, self.read = [], []
        self.down, self.stalled_until = False, 0
        self.on_read = lambda job: None

    def open(self):
        return _Stream(self)

    @property
    def is_open(self):
        return bool(self.streams) and not self.streams[-1].ended.done()

    def cut(self):
        for stream in self.streams:
            stream.end(grpc.aio.AioRpcError(grpc.StatusCode.UNAVAILABLE, None, None, "the connection was reset"))


class _Stream:
    """A channel, and the one call that is made on it."""

    def __init__(self, link):
        self._link = link
        self._jobs, self._window = asyncio.Queue(), asyncio.Semaphore(_WINDOW)
        self.ended = asyncio.get_running_loop().create_future()
        self.opened_at, self.ended_at = time.monotonic(), None

    def unary_stream(self, method):
        def start(request, metadata):
            self._serving = asyncio.create_task(self._serve(CALLS[method], request))
            self._link.streams.append(self)
            if self._link.down:
                self._link.cut()
            return self

        return start

    def get_state(self):
        return grpc.ChannelConnectivity.READY

    async def read(self):
        arrival = asyncio.ensure_future(self._next_arrival())
        await asyncio.wait([arrival, self.ended], return_when=asyncio.FIRST_COMPLETED)
        arrival.cancel()
        if self.ended.done():
            raise self.ended.result()
        self._window.release()
        self._link.read.append((time.monotonic(), job := arrival.result()))
        self._link.on_read(job)
        return encode("Job", job)

    def cancel(self):
        self.end(asyncio.CancelledError())

    async def close(self, grace):
        self.cancel()

    def end(self, error):
        """The gateway hears of it later, and pushes until then."""
        if not self.ended.done():
            self.ended.set_result(error)
            self.ended_at = time.monotonic()
            asyncio.get_running_loop().call_later(self._link.one_way, self._serving.cancel)

    async def _serve(self, call, request):
        await asyncio.sleep(self._link.one_way)
        if not self.ended.done():
            async with aclosing(call.handle(self._link.gateway, decode(call.request, request))) as jobs:
                async for job in jobs:
                    await self._window.acquire()
                    self._jobs.put_nowait((time.monotonic() + self._link.one_way, job))

    async def _next_arrival(self):
        due, job = await self._jobs.get()
        while (left := max(due, self._link.stalled_until) - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left)
        return job
