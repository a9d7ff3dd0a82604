"""Job streams over gRPC."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from fastapi_zeebe._client.auth.credentials import Auth
from fastapi_zeebe._client.backends.activation_age import ActivationAge
from fastapi_zeebe._client.backends.camunda8.answers import read_job
from fastapi_zeebe._client.grpc.channels import Channels
from fastapi_zeebe._client.grpc.messages import read_pushed_job, write_request
from fastapi_zeebe._client.http.channel import milliseconds
from fastapi_zeebe._model.backend import JobStream, Subscription
from fastapi_zeebe._model.errors import EngineRejected, EngineUnavailable, Unauthorized, ZeebeError
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._settings.settings import ZeebeSettings
from fastapi_zeebe._telemetry.logs import log

_METHOD = "/gateway_protocol.Gateway/StreamActivatedJobs"


class GrpcStreams:
    """The `JobStreams` of a Camunda 8 gateway. It shares REST's credentials, and its estimate of the engine's clock.

    Raises:
        ConfigurationError: `grpc_address` or a TLS setting does not suit gRPC.
    """

    def __init__(self, settings: ZeebeSettings, auth: Auth | None, age: ActivationAge) -> None:
        self._channels = Channels(settings)
        self._settings = settings
        self._auth = auth
        self._age = age

    @asynccontextmanager
    async def open(self, subscription: Subscription) -> AsyncIterator[JobStream]:
        credentials: Mapping[str, str] = await self._auth.headers() if self._auth else {}
        request = {
            "type": subscription.type,
            "worker": self._settings.worker_name,
            "timeout": milliseconds(subscription.lease),
            "fetchVariable": subscription.fetch.names,
            "tenantIds": subscription.tenants,
            "withLease": self._settings.fencing or None,
        }
        channel = self._channels.open()
        try:
            start: Any = channel.unary_stream(_METHOD)
            call = start(write_request(request), metadata=tuple(credentials.items()))
            yield _GrpcStream(channel, call, subscription, self._age)
        except Unauthorized as error:
            if self._auth is not None and error.status == 401:
                await self._auth.after_refusal(credentials)  # The next stream then has a new token.
            raise
        finally:
            await channel.close(None)


class _GrpcStream:
    def __init__(self, channel: grpc.aio.Channel, call: Any, subscription: Subscription, age: ActivationAge) -> None:
        self._channel = channel
        self._call = call
        self._subscription = subscription
        self._age = age
        self._opened_at = time.monotonic()
        self._closed = False

    @property
    def is_connected(self) -> bool:
        return self._channel.get_state() is grpc.ChannelConnectivity.READY

    def close(self) -> None:
        self._closed = True
        self._call.cancel()

    async def read(self) -> Job | None:
        while True:
            try:
                data = await self._call.read()
            except grpc.aio.AioRpcError as error:
                raise _as_zeebe_error(error) from None
            except asyncio.CancelledError:
                if self._closed:  # This is how grpcio ends a read when its call is cancelled.
                    return None
                raise
            if not isinstance(data, bytes):
                return None
            try:
                return self._read_job(data)
            except (DecodeError, ValueError, TypeError):
                log.error("a malformed job of type %r was left to its lease", self._subscription.type)

    def _read_job(self, data: bytes) -> Job:
        subscription, item = self._subscription, read_pushed_job(data)
        age = self._age.of(item["deadline"] / 1000 - subscription.lease, self._opened_at, time.monotonic())
        return read_job(item, subscription.type, subscription.fetch, age)


def _as_zeebe_error(error: grpc.aio.AioRpcError) -> ZeebeError:
    code, detail = error.code(), error.details() or ""
    if code is grpc.StatusCode.UNAUTHENTICATED:
        return Unauthorized("the gateway refused the credentials (UNAUTHENTICATED)", 401, code.name)
    if code is grpc.StatusCode.PERMISSION_DENIED:
        return Unauthorized(f"the gateway denied the stream (PERMISSION_DENIED): {detail}", 403, code.name, detail)
    if code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.UNIMPLEMENTED):
        return EngineRejected(f"the gateway refused the stream ({code.name}): {detail}", 400, code.name, detail)
    return EngineUnavailable(f"the stream broke ({code.name}): {detail}")
