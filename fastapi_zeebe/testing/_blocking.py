"""`Harness`: each call of the async one, made on an event loop in another thread."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from datetime import datetime
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, cast

from anyio.from_thread import BlockingPortal, start_blocking_portal
from starlette.types import ASGIApp

from fastapi_zeebe._client.resources import Resource
from fastapi_zeebe._model.clock import Duration
from fastapi_zeebe._settings.keywords import KeywordsBesideDeploy
from fastapi_zeebe.testing._coverage import Coverage
from fastapi_zeebe.testing._errors import HarnessError
from fastapi_zeebe.testing._harness import AsyncHarness
from fastapi_zeebe.testing._hosting import blocking_client

__tracebackhide__ = True

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _blocking(
    method: Callable[Concatenate[AsyncHarness, _P], Awaitable[_T]],
) -> Callable[Concatenate["Harness", _P], _T]:
    @functools.wraps(method)
    def call(self: "Harness", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return self._wait(lambda: method(self._harness, *args, **kwargs))

    return call


def _reading(method: Callable[Concatenate[AsyncHarness, _P], _T]) -> Callable[Concatenate["Harness", _P], _T]:
    """These need no loop, so they work after the harness has closed too."""

    @functools.wraps(method)
    def call(self: "Harness", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return method(self._harness, *args, **kwargs)

    return call


class _Options(KeywordsBesideDeploy, total=False):
    """The keywords of `AsyncHarness`, for type checkers."""

    deploy: Resource | Sequence[Resource]
    now: datetime | None
    timeout: float | None
    search_lag: Duration
    raise_server_exceptions: bool


class Harness:
    """A test harness for `def` tests. It has the arguments and calls of `AsyncHarness`, and each call blocks.

    ```python
    from fastapi import FastAPI

    from fastapi_zeebe import Zeebe
    from fastapi_zeebe.testing import Harness

    zeebe, app = Zeebe(), FastAPI()
    app.include_router(zeebe.router)


    @zeebe.job("double", result="total")
    def double(amount: int) -> int:
        return amount * 2


    with Harness(app) as h:
        assert h.run_job("double", {"amount": 2}).variables == {"total": 4}
    ```
    """

    def __init__(self, app: ASGIApp, **options: Unpack[_Options]) -> None:
        self._harness = AsyncHarness(app, **options)
        self._portal: BlockingPortal | None = None
        self.client = self._harness.client.sync
        self.http = blocking_client(lambda request: self._wait(lambda: self._harness._send(request)))

    def __enter__(self) -> Self:
        if self._portal is not None:
            raise HarnessError("the harness is open already")
        with ExitStack() as exits:
            self._portal = exits.enter_context(start_blocking_portal())
            exits.callback(setattr, self, "_portal", None)
            self._wait(self._harness.__aenter__)
            exits.callback(self._wait, self._harness.__aexit__)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @property
    def now(self) -> datetime:
        """The time of the engine, the workers and the relays."""
        return self._harness.now

    @property
    def coverage(self) -> Coverage:
        """What this harness's instances have reached so far."""
        return self._harness.coverage

    settle = _blocking(AsyncHarness.settle)
    advance = _blocking(AsyncHarness.advance)
    deploy = _blocking(AsyncHarness.deploy)
    mock_job = _blocking(AsyncHarness.mock_job)
    mock_connector = _blocking(AsyncHarness.mock_connector)
    mock_process = _blocking(AsyncHarness.mock_process)
    mock_decision = _blocking(AsyncHarness.mock_decision)
    mock_user_task = _blocking(AsyncHarness.mock_user_task)
    run_job = _blocking(AsyncHarness.run_job)
    hold = _blocking(AsyncHarness.hold)
    release = _blocking(AsyncHarness.release)
    redeliver = _blocking(AsyncHarness.redeliver)
    take_lease = _blocking(AsyncHarness.take_lease)
    complete_user_task = _blocking(AsyncHarness.complete_user_task)
    resolve_incident = _blocking(AsyncHarness.resolve_incident)
    begin_shutdown = _blocking(AsyncHarness.begin_shutdown)
    restart = _blocking(AsyncHarness.restart)
    instance = _reading(AsyncHarness.instance)
    instances = _reading(AsyncHarness.instances)
    outcome = _reading(AsyncHarness.outcome)

    def _wait(self, call: Callable[[], Awaitable[_T]]) -> _T:
        if self._portal is None:
            raise HarnessError("the harness is not open: use it inside its `with` block")

        async def attempt() -> tuple[Any, BaseException | None]:
            try:
                return await call(), None
            except asyncio.CancelledError:
                raise
            except BaseException as error:  # What pytest.fail raises is no Exception, and would end the portal.
                return None, error

        result, error = self._portal.call(attempt)
        if error is not None:
            raise error
        return cast(_T, result)
