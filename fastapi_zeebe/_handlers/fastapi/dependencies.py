"""Dependencies as a job needs them.

FastAPI solves them, but would read their plain parameters from a request and run `def` ones on the routes' threads.
So each gets a stand-in, whose signature has only what FastAPI is to supply, and which adds the rest.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, TypeAlias

from fastapi import params
from fastapi.security.base import SecurityBase

from fastapi_zeebe._handlers.call import Call, current_call
from fastapi_zeebe._handlers.inputs import Arguments
from fastapi_zeebe._handlers.router import name_of
from fastapi_zeebe._handlers.signature import (
    Parameter,
    Source,
    around_of,
    depending_on,
    layers_of,
    parameters_of,
    union_members,
)
from fastapi_zeebe._model.errors import ConfigurationError

Dependency: TypeAlias = Callable[..., Any]
Overrides: TypeAlias = Mapping[Dependency, Dependency]

_DEEPEST = 50


class StandIns:
    """`arguments` collects what each stand-in adds, after the handler's own."""

    def __init__(self, job_overrides: Overrides, app_overrides: Overrides, *, camel: bool, is_task_listener: bool):
        self.arguments: list[Arguments] = []
        self.needs_lifespan = False
        self._job_overrides = job_overrides
        self._app_overrides = app_overrides
        self._read = partial(Arguments, camel=camel, is_task_listener=is_task_listener)
        self._made: dict[Dependency, Dependency] = {}
        self._markers: dict[Dependency, params.Depends] = {}

    def signature_for(self, parameters: Sequence[Parameter], depth: int = 0) -> list[inspect.Parameter]:
        """Note the arguments that come from the job, and give the parameters that are left for FastAPI."""
        self.arguments.append(self._read(parameters))
        left = []
        for each in parameters:
            if each.source is Source.DEPENDENCY:
                left.append(keyword(each.name, default=self.marker_for(each.marker, depth)))
            elif each.source is Source.FASTAPI:
                left.append(keyword(each.name, annotation=union_members(each.bare)[0]))
        return left

    def marker_for(self, marker: params.Depends, depth: int = 0) -> params.Depends:
        if not isinstance(marker, params.Depends) or marker.dependency is None:
            raise ConfigurationError("each of `dependencies` must be Depends(callable)")
        original = marker.dependency
        if marker.use_cache:
            self._markers.setdefault(original, marker)
        if _lasts_for_lifespan(marker):
            self.needs_lifespan = True
            return depending_on(marker, self._job_overrides.get(original, original))
        if original not in self._made:  # One stand-in for each, as FastAPI's cache goes by the callable.
            actual = self._job_overrides.get(original, original)
            actual = self._app_overrides.get(actual, actual)
            try:
                self._made[original] = self._stand_in(actual, depth)
            except ConfigurationError as error:
                if depth > 3:
                    raise
                raise ConfigurationError(f"dependency {name_of(actual)}: {error}") from error.__cause__
        return depending_on(marker, self._made[original])

    def marker_sharing(self, dependency: Dependency) -> params.Depends:
        """One that gives the value that the handler gets. FastAPI's cache goes by a marker's scope too."""
        return self.marker_for(self._markers.get(dependency) or params.Depends(dependency))

    def _stand_in(self, dependency: Dependency, depth: int) -> Dependency:
        if depth > _DEEPEST:
            raise ConfigurationError("it depends on itself, through an override")
        if isinstance(dependency, SecurityBase) and getattr(dependency, "auto_error", True):
            raise ConfigurationError(
                "it needs the credentials of an HTTP request, which a job does not have: replace it with "
                "Zeebe(job_overrides={http_dependency: job_dependency})"
            )
        if around_of(dependency) is not None:
            raise ConfigurationError("store.once has no effect on a dependency: put it on the handler")
        index = len(self.arguments)
        signature = self.signature_for(parameters_of(dependency), depth + 1)
        layers = list(layers_of(dependency))
        if any(map(inspect.isasyncgenfunction, layers)):
            stand_in = _async_generator(dependency, index)
        elif any(map(inspect.isgeneratorfunction, layers)):
            stand_in = _generator(dependency, index)
        else:
            stand_in = _function(dependency, index, is_async=any(map(inspect.iscoroutinefunction, layers)))
        return with_signature(stand_in, signature, name_of(dependency))


def lifespan_markers(
    markers: Iterable[Any], job_overrides: Overrides, seen: set[Dependency]
) -> Iterator[params.Depends]:
    """The lifespan dependencies among these, and below them."""
    for marker in markers:
        if not isinstance(marker, params.Depends) or marker.dependency is None:
            continue
        dependency = job_overrides.get(marker.dependency, marker.dependency)
        if _lasts_for_lifespan(marker):
            yield depending_on(marker, dependency)
        elif dependency not in seen:
            seen.add(dependency)
            yield from lifespan_markers((each.marker for each in parameters_of(dependency)), job_overrides, seen)


def keyword(name: str, **details: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, **details)


def with_signature(function: Any, parameters: Sequence[inspect.Parameter], name: str) -> Dependency:
    function.__signature__ = inspect.Signature(parameters)
    function.__name__ = function.__qualname__ = name
    return function  # type: ignore[no-any-return]


def _lasts_for_lifespan(marker: params.Depends) -> bool:
    return getattr(marker, "scope", None) == "lifespan"


def _function(dependency: Dependency, index: int, *, is_async: bool) -> Dependency:
    async def stand_in(**solved: Any) -> Any:
        call = current_call.get()
        try:
            if is_async:
                return await dependency(**solved, **call.arguments[index])
            return await call.in_thread(partial(dependency, **solved, **call.arguments[index]))
        except BaseException as error:
            raise call.failed(error)  # noqa: B904 - it is the same error, or chains it

    return stand_in


def _async_generator(dependency: Dependency, index: int) -> Dependency:
    async def stand_in(**solved: Any) -> AsyncIterator[Any]:
        call = current_call.get()
        made = dependency(**solved, **call.arguments[index])
        try:
            async with made if isinstance(made, AbstractAsyncContextManager) else _async_manager(made) as value:
                yield value
        except BaseException as error:
            raise call.failed(error)  # noqa: B904 - it is the same error, or chains it

    return stand_in


def _generator(dependency: Dependency, index: int) -> Dependency:
    async def stand_in(**solved: Any) -> AsyncIterator[Any]:
        call = current_call.get()
        made = dependency(**solved, **call.arguments[index])
        try:
            async with _on_threads(made if isinstance(made, AbstractContextManager) else _manager(made), call) as value:
                yield value
        except BaseException as error:
            raise call.failed(error)  # noqa: B904 - it is the same error, or chains it

    return stand_in


@asynccontextmanager
async def _on_threads(manager: AbstractContextManager[Any], call: Call) -> AsyncIterator[Any]:
    value, was_cancellable = await call.to_thread(manager.__enter__)
    try:
        if was_cancellable:
            call.job.cancellation.allow()
        yield value
    except Exception as error:
        call.job.cancellation.settle()
        if call.thread_is_running:
            # The event loop is ending under a hung thread, which still uses this and keeps the call alive.
            call.left_open += (manager,)
            raise
        if not await call.in_thread(partial(manager.__exit__, type(error), error, error.__traceback__)):
            raise
    else:
        await call.in_thread(partial(manager.__exit__, None, None, None))


def _started(generator: Any) -> Any:
    return generator


_async_manager = asynccontextmanager(_started)
_manager = contextmanager(_started)
