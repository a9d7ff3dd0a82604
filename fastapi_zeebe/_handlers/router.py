"""`JobRouter`, on which an app declares its handlers, middleware and exception handlers."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, Unpack
from weakref import WeakSet

from fastapi import params
from typing_extensions import TypeVar

from fastapi_zeebe._handlers.signature import signature_of
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.handles import DecisionHandle, Handle, MessageHandle, ProcessHandle
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.options import Backoff, JobKeywords, JobOptions, build, materialise_iterators
from fastapi_zeebe._model.outcomes import CHOSEN
from fastapi_zeebe._model.results import Decision, ProcessInstance

Middleware: TypeAlias = Callable[[Job, Callable[..., Awaitable[Any]]], Awaitable[Any]]
ExceptionHandler: TypeAlias = Callable[[Job, Any], Any]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Middleware = TypeVar("_Middleware", bound=Callable[..., Awaitable[Any]])
_Handle = TypeVar("_Handle", bound=Handle)
_Input = TypeVar("_Input", default=Any)
_ProcessResult = TypeVar("_ProcessResult", default=ProcessInstance)
_DecisionResult = TypeVar("_DecisionResult", default=Decision)

# A person is waiting for a task listener, so it is retried quickly.
_LISTENER_BACKOFF = Backoff(initial=0.1, factor=2, max=1)
_NAMES_OF_ERRORS = ("e", "err", "error", "ex", "exc", "exception")


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """A handler as it was declared. `routers` runs from the outermost to the one that declared it."""

    type: str
    function: Callable[..., Any]
    options: Mapping[str, Any]
    dependencies: Sequence[params.Depends]
    is_task_listener: bool = False
    routers: tuple["JobRouter", ...] = ()

    @property
    def name(self) -> str:
        return f"job {self.type!r} ({name_of(self.function)})"


class JobRouter:
    """A group of handlers, as an `APIRouter` is one of routes. `zeebe.include_jobs(router)` puts it to work.

    ```python
    from fastapi_zeebe import JobRouter, Zeebe

    shipping = JobRouter(concurrency=4)


    @shipping.job("ship-order", result="trackingCode")
    def ship(order_id: str) -> str:
        return f"T-{order_id}"


    zeebe = Zeebe()
    zeebe.include_jobs(shipping)
    ```

    Args:
        dependencies: Run for each of its jobs, before the handler's own.
        job_defaults: Options of `job(...)`, for each of its handlers that does not give its own.

    Raises:
        ConfigurationError: An option is not valid.
    """

    def __init__(self, *, dependencies: Sequence[params.Depends] = (), **job_defaults: Unpack[JobKeywords]) -> None:
        self._defaults = materialise_iterators(job_defaults)
        if self._defaults:
            build(JobOptions, self._defaults, lambda name: f"JobRouter: {name}")
        self._dependencies = tuple(dependencies)
        self._declarations: dict[str, Declaration] = {}
        self._handles: dict[Handle, None] = {}
        self._included: set[JobRouter] = set()
        # Weak, as an app factory includes one module's router in any number of apps.
        self._includers: WeakSet[JobRouter] = WeakSet()
        self._middleware: list[Middleware] = []
        self._exception_handlers: dict[type[BaseException], ExceptionHandler] = {}

    def job(
        self, type: str, *, dependencies: Sequence[params.Depends] = (), **options: Unpack[JobKeywords]
    ) -> Callable[[_Function], _Function]:
        """Make a function the handler of a job type, and return it unchanged.

        Its parameters receive variables and dependencies, and what it returns completes the job.

        ```python
        from fastapi_zeebe import Job, Zeebe

        zeebe = Zeebe()


        @zeebe.job("charge-payment", concurrency=8, max_runtime=30, result="paymentId")
        async def charge(order_id: str, job: Job) -> str:
            return job.idempotency_key
        ```

        Args:
            type: The job type, as the model spells it.
            dependencies: Dependencies that run for each job, although the handler takes no value from them.
            options: The job options, such as `concurrency`. The manual's page of settings lists them.

        Raises:
            ConfigurationError: An option is not valid, or the job type has a handler already. A signature that is
                not valid raises it when the app starts.
        """
        return self._decorator_for(type, dependencies, options, is_task_listener=False)

    def task_listener(
        self, type: str, *, dependencies: Sequence[params.Depends] = (), **options: Unpack[JobKeywords]
    ) -> Callable[[_Function], _Function]:
        """Make a function the handler of a user task's listener. Its arguments and errors are those of `job`.

        It takes variables, dependencies and a `UserTask`. It returns `None` or a `UserTaskResult`, and cannot set
        variables. A person is waiting for it, so its default back-off is at most a second.
        """
        return self._decorator_for(type, dependencies, {"backoff": _LISTENER_BACKOFF, **options}, is_task_listener=True)

    def process(
        self, id: str, *, input: type[_Input] | None = None, result: type[_ProcessResult] | None = None
    ) -> ProcessHandle[_Input, _ProcessResult]:
        """Declare a process that the app starts: `claims = zeebe.process("claim", input=Claim, result=Settlement)`.

        Pass the handle to the client or the outbox in place of the id. Type checkers then know what goes in and comes
        out, and `fastapi-zeebe check` holds it against the models. Raises `ConfigurationError` if `input` is not a
        pydantic model, a dataclass or a `TypedDict`.
        """
        return self._declare_handle(ProcessHandle(id, input, result))

    def message(self, name: str, input: type[_Input] | None = None) -> MessageHandle[_Input]:
        """As `process`, for a message that the app sends: `settled = zeebe.message("payout-settled", Settled)`."""
        return self._declare_handle(MessageHandle(name, input))

    def decision(
        self, id: str, *, input: type[_Input] | None = None, result: type[_DecisionResult] | None = None
    ) -> DecisionHandle[_Input, _DecisionResult]:
        """As `process`, for a decision that the app evaluates. `result` may also be a type such as `int`."""
        return self._declare_handle(DecisionHandle(id, input, result))

    def include_jobs(self, router: "JobRouter") -> None:
        """Add a router's handlers and handles, and any that it declares later. This also works while the app runs.

        Raises `ConfigurationError` if one of its job types has a handler already.
        """
        self._include(list(router._declarations.values()))
        for handle in router._handles:
            self._declare_handle(handle)
        self._included.add(router)
        router._includers.add(self)

    def middleware(self, function: _Middleware) -> _Middleware:
        """Wrap each job's dependencies and handler in `async def f(job, call_next)`.

        The last one added is outermost, and the app's middleware wraps a router's.

        `await call_next(job)` raises what the handler raised, or gives its result as the engine is to get it. That is
        a `dict` of variables by the engine's names, validated and filtered, and empty for `None`. Inside a variable,
        decimals and dates are JSON already. A `Defer`, a `UserTaskResult` or an `AdHocResult` comes as it is.

        Return that result, changed or not, or other variables. Middleware that swallows an exception and returns `None`
        fails the job.

        Raises:
            ConfigurationError: The function does not take these two parameters, in this order.
        """
        _require_job_first(function, "call_next")
        self._middleware.append(function)
        return function

    def exception_handler(self, error_type: type[BaseException]) -> Callable[[_Function], _Function]:
        """Map an exception to an outcome, with `def f(job, error)` or `async def`.

        The function runs on the event loop, after the dependencies have closed. It raises or returns a `BpmnError`,
        `Retry`, `Snooze` or `Incident`, or returns a result. `None` leaves the exception as it is, so that a function
        that only logs never completes a job. Return `{}` to complete it with no variables.

        The most specific class wins, then the nearest router. A function for `Exception` does not see `BpmnError`,
        `Retry`, `Snooze` or `Incident`.

        Raises:
            ConfigurationError: The function does not take these two parameters, in this order.
        """
        if not (isinstance(error_type, type) and issubclass(error_type, BaseException)):
            raise ConfigurationError("exception_handler takes one exception class: stack the decorator for several")

        def register(function: _Function) -> _Function:
            _require_job_first(function, "error")
            self._exception_handlers[error_type] = function
            return function

        return register

    def _declare_handle(self, handle: _Handle) -> _Handle:
        self._handles[handle] = None
        for includer in self._includers:
            includer._declare_handle(handle)
        return handle

    def _decorator_for(
        self, job_type: str, dependencies: Sequence[params.Depends], options: Mapping[str, Any], is_task_listener: bool
    ) -> Callable[[_Function], _Function]:
        if not isinstance(job_type, str) or not job_type.strip():
            raise ConfigurationError('a handler needs the job type that the model uses: @zeebe.job("charge-payment")')
        job_type = str.__str__(job_type)  # Formatting an enum's member would give its name.
        if options := materialise_iterators(options):
            build(JobOptions, options, lambda name: f"job {job_type!r}: {name}")

        def declare(function: _Function) -> _Function:
            declaration = Declaration(
                type=job_type,
                function=function,
                options=options,
                dependencies=dependencies,
                is_task_listener=is_task_listener,
            )
            self._include([declaration])
            return function

        return declare

    def _include(self, inner: Sequence[Declaration]) -> None:
        for new in inner:
            if (taken := self._declarations.get(new.type)) is not None:
                raise ConfigurationError(
                    f"job type {new.type!r} has two handlers: {name_of(taken.function)} and {name_of(new.function)}"
                )
        declarations = [
            replace(
                new,
                options={**self._defaults, **new.options},
                dependencies=(*self._dependencies, *new.dependencies),
                routers=(self, *new.routers),
            )
            for new in inner
        ]
        self._accept(declarations)
        self._declarations |= {declaration.type: declaration for declaration in declarations}
        for includer in self._includers:
            includer._include(declarations)

    def _accept(self, declarations: Sequence[Declaration]) -> None:
        """A subclass may act on new handlers, or refuse them all."""


def _require_job_first(function: Callable[..., Any], second_name: str) -> None:
    signature, expected = signature_of(function), f"(job, {second_name})"
    try:
        signature.bind(None, None)
    except TypeError:
        raise ConfigurationError(f"{name_of(function)} must take two parameters: {expected}") from None
    # pyzeebe has the error first. Such a function would start, and then fail on every exception.
    first, *others = signature.parameters.values()
    takes_error_first = first.name in _NAMES_OF_ERRORS or (
        isinstance(first.annotation, type) and issubclass(first.annotation, BaseException)
    )
    if not _is_for_job(first) and (takes_error_first or any(map(_is_for_job, others[:1]))):
        raise ConfigurationError(f"{name_of(function)} has its parameters in the wrong order: it gets {expected}")


def _is_for_job(parameter: inspect.Parameter) -> bool:
    return parameter.name.strip("_") == "job" or parameter.annotation in (Job, "Job")


def handles_of(router: JobRouter) -> list[Handle]:
    """The handles that a router and the routers that it includes have declared, in order."""
    return list(router._handles)


def middleware_of(declaration: Declaration) -> list[Middleware]:
    """A handler's middleware, from the outermost to the innermost."""
    return [function for router in declaration.routers for function in reversed(router._middleware)]


def exception_handlers_for(declaration: Declaration, error: BaseException) -> Iterator[ExceptionHandler]:
    """The exception handlers for an error: the most specific class first and, for one class, the nearest router."""
    for error_type in type(error).__mro__:
        if error_type is Exception and isinstance(error, CHOSEN):
            return  # A handler for Exception is meant for faults, and not for outcomes raised on purpose.
        for router in reversed(declaration.routers):
            if error_type in router._exception_handlers:
                yield router._exception_handlers[error_type]


def name_of(function: Callable[..., Any]) -> str:
    """What an error message calls a function."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__qualname__", type(function).__qualname__))
