"""`client.sync`: each of the client's calls, derived from the async one."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar

from fastapi_zeebe._client.api import Calls
from fastapi_zeebe._model.errors import ConfigurationError

_P = ParamSpec("_P")
_T = TypeVar("_T")

_BATCH = 100


def _wait(client: Calls, call: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
    loop = client._link.get().loop
    if asyncio._get_running_loop() is loop:
        raise ConfigurationError("client.sync would block the event loop that it needs: in async code, await the call")
    # The task gets a copy of this thread's context, and with it the current span and job.
    return asyncio.run_coroutine_threadsafe(call(), loop).result()


def _blocking(
    method: Callable[Concatenate[Calls, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate["BlockingClient", _P], _T]:
    @functools.wraps(method)
    def call(self: "BlockingClient", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return _wait(self._client, lambda: method(self._client, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[Calls, _P], AsyncIterator[_T]],
) -> Callable[Concatenate["BlockingClient", _P], Iterator[_T]]:
    @functools.wraps(method)
    def search(self: "BlockingClient", /, *args: _P.args, **kwargs: _P.kwargs) -> Iterator[_T]:
        rows = method(self._client, *args, **kwargs)

        async def take() -> list[_T]:
            batch = []
            async for row in rows:
                batch.append(row)
                if len(batch) == _BATCH:
                    break
            return batch

        while batch := _wait(self._client, take):
            yield from batch

    return search


class BlockingClient:
    """`ZeebeClient` for threads: each call runs on the app's event loop, and blocks until it is done."""

    def __init__(self, client: Calls) -> None:
        self._client = client

    @property
    def tenant_id(self) -> str:
        """The tenant that a call made here would go to."""
        return self._client.tenant_id

    def for_tenant(self, tenant_id: str) -> "BlockingClient":
        """The same client for another tenant."""
        return BlockingClient(self._client.for_tenant(tenant_id))

    start_process = _blocking(Calls.start_process)
    start_process_and_wait = _blocking(Calls.start_process_and_wait)
    find_process = _blocking(Calls.find_process)
    cancel_process = _blocking(Calls.cancel_process)
    publish_message = _blocking(Calls.publish_message)
    correlate_message = _blocking(Calls.correlate_message)
    broadcast_signal = _blocking(Calls.broadcast_signal)
    deploy = _blocking(Calls.deploy)
    delete_resource = _blocking(Calls.delete_resource)
    set_variables = _blocking(Calls.set_variables)
    evaluate_decision = _blocking(Calls.evaluate_decision)
    complete_user_task = _blocking(Calls.complete_user_task)
    resolve_incident = _blocking(Calls.resolve_incident)
    complete_job = _blocking(Calls.complete_job)
    fail_job = _blocking(Calls.fail_job)
    throw_error = _blocking(Calls.throw_error)
    update_job = _blocking(Calls.update_job)
    topology = _blocking(Calls.topology)
    search_process_instances = _iterating(Calls.search_process_instances)
    search_process_definitions = _iterating(Calls.search_process_definitions)
    search_element_instances = _iterating(Calls.search_element_instances)
    search_variables = _iterating(Calls.search_variables)
    search_incidents = _iterating(Calls.search_incidents)
    search_user_tasks = _iterating(Calls.search_user_tasks)
    search_jobs = _iterating(Calls.search_jobs)
    search_message_subscriptions = _iterating(Calls.search_message_subscriptions)
