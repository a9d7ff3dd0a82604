"""`client.sync`: each of the client's calls, derived from the async one."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, TypeAlias

from typing_extensions import TypeVar

from fastapi_zeebe._client.api import Calls
from fastapi_zeebe._client.api.searches import BATCH_SIZE, Search
from fastapi_zeebe._client.document import Document
from fastapi_zeebe._client.rows import Page, Row
from fastapi_zeebe._model.clock import Duration
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.results import Decision, ProcessInstance

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Row = TypeVar("_Row", bound=Row)
_Instance = TypeVar("_Instance", default=ProcessInstance)
_Decision = TypeVar("_Decision", default=Decision)
_Variables = TypeVar("_Variables", default=dict[str, Any])

_Async: TypeAlias = Callable[Concatenate[Calls, _P], Coroutine[Any, Any, _T]]
_Sync: TypeAlias = Callable[Concatenate["BlockingClient", _P], _T]

_CHUNKS_PER_WAIT = 8


def _wait(client: Calls, call: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
    loop = client._link.get().loop
    if asyncio._get_running_loop() is loop:
        raise ConfigurationError("client.sync would block the event loop that it needs: in async code, await the call")
    # The task gets a copy of this thread's context, and with it the current span and job.
    return asyncio.run_coroutine_threadsafe(call(), loop).result()


def _blocking(method: _Async[_P, _T]) -> _Sync[_P, _T]:
    @functools.wraps(method)
    def call(self: "BlockingClient", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return _wait(self._client, lambda: method(self._client, *args, **kwargs))

    return call


# Where a call returns a bare type variable, mypy takes that variable's default from the wrapper and not from the call.
def _blocking_instance(method: _Async[_P, _Instance]) -> _Sync[_P, _Instance]:
    return _blocking(method)


def _blocking_decision(method: _Async[_P, _Decision]) -> _Sync[_P, _Decision]:
    return _blocking(method)


def _blocking_variables(method: _Async[_P, _Variables]) -> _Sync[_P, _Variables]:
    return _blocking(method)


def _searching(
    method: Callable[Concatenate[Calls, _P], Search[_Row]],
) -> Callable[Concatenate["BlockingClient", _P], "BlockingSearch[_Row]"]:
    @functools.wraps(method)
    def search(self: "BlockingClient", /, *args: _P.args, **kwargs: _P.kwargs) -> "BlockingSearch[_Row]":
        return BlockingSearch(self._client, method(self._client, *args, **kwargs))

    return search


def _iterate(client: Calls, items: AsyncIterator[_T], batch_size: int) -> Iterator[_T]:
    async def take() -> list[_T]:
        batch = []
        async for item in items:
            batch.append(item)
            if len(batch) == batch_size:
                break
        return batch

    while batch := _wait(client, take):
        yield from batch


class BlockingSearch(Iterator[_Row]):
    """A `Search` for threads, from `client.sync`. Iterate over it, or call `page` or `first`."""

    def __init__(self, client: Calls, search: Search[_Row]) -> None:
        self._client = client
        self._search = search
        self._rows = _iterate(client, search, BATCH_SIZE)

    def __next__(self) -> _Row:
        return next(self._rows)

    def page(self, limit: int = BATCH_SIZE, after: str | None = None) -> Page[_Row]:
        """Up to `limit` rows, from the start or `after` a page's `next` cursor. Raises `InvalidCursor` for another."""
        return _wait(self._client, lambda: self._search.page(limit, after))

    def first(self, *, wait: Duration = 0) -> _Row | None:
        """The first row, or `None` if none has appeared within `wait`."""
        return _wait(self._client, lambda: self._search.first(wait=wait))


class BlockingClient:
    """The client for threads, `client.sync`. Each call runs on the app's event loop, and blocks until it is done."""

    def __init__(self, client: Calls) -> None:
        self._client = client

    @property
    def tenant_id(self) -> str:
        """The tenant that a call made here would go to."""
        return self._client.tenant_id

    def for_tenant(self, tenant_id: str) -> "BlockingClient":
        """The same client for another tenant."""
        return BlockingClient(self._client.for_tenant(tenant_id))

    def stream_document(self, document: Document) -> Iterator[bytes]:
        """A document's content in chunks. The download is opened at once, so this raises `NotFound` itself."""
        download = self._client.stream_document(document)
        _wait(self._client, download._open)
        return _iterate(self._client, download, _CHUNKS_PER_WAIT)

    start_process = _blocking(Calls.start_process)
    start_process_and_wait = _blocking_instance(Calls.start_process_and_wait)
    find_process = _blocking(Calls.find_process)
    cancel_process = _blocking(Calls.cancel_process)
    publish_message = _blocking(Calls.publish_message)
    correlate_message = _blocking(Calls.correlate_message)
    broadcast_signal = _blocking(Calls.broadcast_signal)
    deploy = _blocking(Calls.deploy)
    delete_resource = _blocking(Calls.delete_resource)
    set_variables = _blocking(Calls.set_variables)
    evaluate_decision = _blocking_decision(Calls.evaluate_decision)
    complete_user_task = _blocking(Calls.complete_user_task)
    resolve_incident = _blocking(Calls.resolve_incident)
    complete_job = _blocking(Calls.complete_job)
    fail_job = _blocking(Calls.fail_job)
    throw_error = _blocking(Calls.throw_error)
    update_job = _blocking(Calls.update_job)
    topology = _blocking(Calls.topology)
    get_process = _blocking(Calls.get_process)
    get_start_form = _blocking(Calls.get_start_form)
    evaluate_conditions = _blocking(Calls.evaluate_conditions)
    migrate_process = _blocking(Calls.migrate_process)
    modify_process = _blocking(Calls.modify_process)
    get_user_task = _blocking(Calls.get_user_task)
    get_user_task_form = _blocking(Calls.get_user_task_form)
    get_user_task_variables = _blocking_variables(Calls.get_user_task_variables)
    assign_user_task = _blocking(Calls.assign_user_task)
    unassign_user_task = _blocking(Calls.unassign_user_task)
    update_user_task = _blocking(Calls.update_user_task)
    resolve_incidents = _blocking(Calls.resolve_incidents)
    upload_document = _blocking(Calls.upload_document)
    read_document = _blocking(Calls.read_document)
    delete_document = _blocking(Calls.delete_document)
    request = _blocking(Calls.request)
    search_process_instances = _searching(Calls.search_process_instances)
    search_process_definitions = _searching(Calls.search_process_definitions)
    search_element_instances = _searching(Calls.search_element_instances)
    search_variables = _searching(Calls.search_variables)
    search_incidents = _searching(Calls.search_incidents)
    search_user_tasks = _searching(Calls.search_user_tasks)
    search_jobs = _searching(Calls.search_jobs)
    search_message_subscriptions = _searching(Calls.search_message_subscriptions)
