"""Dependencies as a job needs them.

FastAPI solves them, but would read their plain parameters from a request and run `def` ones on the routes' threads.
So each gets a wrapper, whose signature has only what FastAPI is to supply, and which adds the rest.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from functools import partial
from typing import Any, TypeAlias

from fastapi import params
from fastapi.security.base import SecurityBase
from pydantic import BaseModel, ValidationError
from pydantic.dataclasses import is_pydantic_dataclass

from fastapi_zeebe._handlers.fastapi.request import JobRequest, current_request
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
from fastapi_zeebe._model.errors import ConfigurationError, InvalidVariables

Dependency: TypeAlias = Callable[..., Any]
Overrides: TypeAlias = Mapping[Dependency, Dependency]

_MAX_DEPTH = 50


class DependencyWrappers:
    """Makes the wrappers of one handler's dependencies.

    Args:
        watched: The dependency whose value goes to `JobRequest.on_open`.

    Attributes:
        arguments: Readers of the arguments that come from the job: the handler's first, then each dependency's.
        needs_lifespan: One of the dependencies lasts for the whole lifespan.
    """

    def __init__(
        self,
        job_overrides: Overrides,
        app_overrides: Overrides,
        *,
        camel: bool,
        is_task_listener: bool,
        watched: Dependency | None = None,
    ) -> None:
        self._watched = watched
        self.arguments: list[Arguments] = []
        self.needs_lifespan = False
        self._job_overrides = job_overrides
        self._app_overrides = app_overrides
        self._read = partial(Arguments, camel=camel, is_task_listener=is_task_listener)
        self._wrappers: dict[Dependency, Dependency] = {}
        self._markers: dict[Dependency, params.Depends] = {}

    def signature_for(self, parameters: Sequence[Parameter], depth: int = 0) -> list[inspect.Parameter]:
        """Note the arguments that come from the job, and give the parameters that are left for FastAPI."""
        self.arguments.append(self._read(parameters))
        for_fastapi = []
        for parameter in parameters:
            if parameter.source is Source.DEPENDENCY:
                for_fastapi.append(keyword(parameter.name, default=self.marker_for(parameter.marker, depth)))
            elif parameter.source is Source.FASTAPI:
                for_fastapi.append(keyword(parameter.name, annotation=union_members(parameter.bare)[0]))
        return for_fastapi

    def marker_for(self, marker: params.Depends, depth: int = 0) -> params.Depends:
        if not isinstance(marker, params.Depends) or marker.dependency is None:
            raise ConfigurationError("each of `dependencies` must be Depends(callable)")
        original = marker.dependency
        if marker.use_cache:
            self._markers.setdefault(original, marker)
        if _lasts_for_lifespan(marker):
            self.needs_lifespan = True
            return depending_on(marker, self._job_overrides.get(original, original))
        if original not in self._wrappers:  # One wrapper for each, as FastAPI's cache goes by the callable.
            actual = self._job_overrides.get(original, original)
            actual = self._app_overrides.get(actual, actual)
            try:
                self._wrappers[original] = self._wrap(actual, depth, is_watched=original == self._watched)
            except ConfigurationError as error:
                if depth > 3:
                    raise
                raise ConfigurationError(f"dependency {name_of(actual)}: {error}") from error.__cause__
        return depending_on(marker, self._wrappers[original])

    def marker_sharing(self, dependency: Dependency) -> params.Depends:
        """A marker for the same value that the handler gets. FastAPI's cache goes by a marker's scope too."""
        return self.marker_for(self._markers.get(dependency) or params.Depends(dependency))

    def _wrap(self, dependency: Dependency, depth: int, *, is_watched: bool) -> Dependency:
        if depth > _MAX_DEPTH:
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
            wrapper = _generator(dependency, index, _on_loop, is_watched=is_watched)
        elif any(map(inspect.isgeneratorfunction, layers)):
            wrapper = _generator(dependency, index, _on_threads, is_watched=is_watched)
        else:
            is_async = any(map(inspect.iscoroutinefunction, layers))
            function = _refusing_invalid(dependency) if isinstance(dependency, type) else dependency
            wrapper = _function(function, index, is_async=is_async, is_watched=is_watched)
        return with_signature(wrapper, signature, name_of(dependency))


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
            inner = (parameter.marker for parameter in parameters_of(dependency))
            yield from lifespan_markers(inner, job_overrides, seen)


def keyword(name: str, **details: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, **details)


def with_signature(function: Any, parameters: Sequence[inspect.Parameter], name: str) -> Dependency:
    function.__signature__ = inspect.Signature(parameters)
    function.__name__ = function.__qualname__ = name
    return function  # type: ignore[no-any-return]


def _lasts_for_lifespan(marker: params.Depends) -> bool:
    return getattr(marker, "scope", None) == "lifespan"


def _refusing_invalid(model: type) -> Dependency:
    """A model that is used as `Depends()` has its own validators. Pydantic's error would quote the variables."""

    def build(**fields: Any) -> Any:
        try:
            return model(**fields)
        except ValidationError as error:
            if not (issubclass(model, BaseModel) or is_pydantic_dataclass(model)):
                raise
            problems = error.errors(include_input=False, include_context=False)
        # Below the field's name, a place may hold a mapping's key, which is data.
        places = {f"{next(iter(problem['loc']), 'the whole')} ({problem['type']})": None for problem in problems}
        raise InvalidVariables(f"the variables do not make a valid {model.__name__}: {', '.join(places)}")

    return build


def _function(dependency: Dependency, index: int, *, is_async: bool, is_watched: bool) -> Dependency:
    async def wrapper(**solved: Any) -> Any:
        request = current_request.get()
        call = request.call
        try:
            with call.job.cancellation.interruptible():
                if is_async:
                    value = await dependency(**solved, **call.arguments[index])
                else:
                    value = await call.in_thread(partial(dependency, **solved, **call.arguments[index]))
                if is_watched and request.on_open:
                    await request.on_open(value)
                return value
        except BaseException as error:
            raise request.failed(error)  # noqa: B904 - it is the same error, or chains it

    return wrapper


def _generator(
    dependency: Dependency,
    index: int,
    manage: Callable[[Any, JobRequest], AbstractAsyncContextManager[Any]],
    *,
    is_watched: bool,
) -> Dependency:
    async def wrapper(**solved: Any) -> AsyncIterator[Any]:
        request = current_request.get()
        manager = manage(dependency(**solved, **request.call.arguments[index]), request)
        try:
            async with AsyncExitStack() as opened:
                with request.call.job.cancellation.interruptible():  # Its opening, but never its closing.
                    value = await opened.enter_async_context(manager)
                    if is_watched and request.on_open:
                        await request.on_open(value)
                yield value
        except BaseException as error:
            raise request.failed(error)  # noqa: B904 - it is the same error, or chains it

    return wrapper


def _on_loop(generator: Any, request: JobRequest) -> AbstractAsyncContextManager[Any]:
    return generator if isinstance(generator, AbstractAsyncContextManager) else _async_manager_of(generator)


@asynccontextmanager
async def _on_threads(generator: Any, request: JobRequest) -> AsyncIterator[Any]:
    call = request.call
    manager = generator if isinstance(generator, AbstractContextManager) else _manager_of(generator)
    value = await call.in_thread(manager.__enter__)
    try:
        yield value
    except Exception as error:
        if call.thread_is_running:  # The event loop is ending under a hung thread, which still uses the value.
            request.left_open += (manager,)
            raise
        if not await call.in_thread(partial(manager.__exit__, type(error), error, error.__traceback__)):
            raise
    else:
        await call.in_thread(partial(manager.__exit__, None, None, None))


def _identity(generator: Any) -> Any:
    return generator


_async_manager_of = asynccontextmanager(_identity)
_manager_of = contextmanager(_identity)
