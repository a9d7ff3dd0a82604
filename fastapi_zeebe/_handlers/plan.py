"""What is worked out once about a handler, at start-up, so that each job costs as little as possible."""

import inspect
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fastapi_zeebe._handlers.agents.state import AGENT_VARIABLES
from fastapi_zeebe._handlers.call import AROUND_RESOURCE, Target
from fastapi_zeebe._handlers.executors.base import Executor, LoopExecutor, ThreadExecutor
from fastapi_zeebe._handlers.executors.threads import Threads
from fastapi_zeebe._handlers.fastapi.dependencies import DependencyWrappers, Overrides, keyword
from fastapi_zeebe._handlers.fastapi.route import JobRoute
from fastapi_zeebe._handlers.inputs import Input, Reader
from fastapi_zeebe._handlers.results import Results
from fastapi_zeebe._handlers.router import Declaration
from fastapi_zeebe._handlers.signature import around_of, layers_of, parameters_of, return_type_of
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.job import Fetch
from fastapi_zeebe._model.options import JobOptions, suggestion
from fastapi_zeebe._model.thread_usage import ThreadUsage
from fastapi_zeebe._variables.encoding import Encoder

if TYPE_CHECKING:
    from fastapi_zeebe._handlers.executors.process_pool import ProcessPool


@dataclass(kw_only=True)
class Host:
    """The app that handlers run in. `state` is the lifespan's, where it could be found."""

    app: Any
    encoder: Encoder
    job_overrides: Overrides
    logged_variables: Sequence[str] = ()
    state: MutableMapping[str, Any] | None = None
    max_processes: int | None = None
    threads: Threads = field(default_factory=Threads)
    _processes: "ProcessPool | None" = None

    @property
    def processes(self) -> "ProcessPool":
        if self._processes is None:
            from fastapi_zeebe._handlers.executors.process_pool import ProcessPool  # multiprocessing is slow to import.

            self._processes = ProcessPool(self.max_processes, self.threads)
        return self._processes

    async def aclose(self) -> None:
        self.threads.close()
        if self._processes is not None:
            await self._processes.aclose()


class Plan:
    """How one handler is called, as read from its signature and those of its dependencies.

    Making one opens nothing, so tools can do it without a lifespan. It raises `ConfigurationError` for a bad handler.

    Attributes:
        target: What each `Call` needs.
        inputs: The variables and task headers that the handler and its dependencies read.
        is_agent: Whether the handler or a dependency takes `AdHocTools`.
        route: Solves the dependencies. It is `None` for a handler without any, which is called directly.
        recall_route: Opens only the dependency that `Target.around` needs.
        overrides: The app's dependency overrides at the time that the plan was made.
    """

    def __init__(
        self, declaration: Declaration, options: JobOptions, host: Host, thread_usage: ThreadUsage | None = None
    ) -> None:
        self._thread_usage = thread_usage or ThreadUsage()
        self.declaration = declaration
        self.options = options
        self.function = declaration.function
        self.overrides = dict(getattr(host.app, "dependency_overrides", {}))
        try:
            self._read(declaration, options, host)
        except ConfigurationError as error:
            raise ConfigurationError(f"{declaration.name}: {error}") from error.__cause__

    def _read(self, declaration: Declaration, options: JobOptions, host: Host) -> None:
        function, around = self.function, around_of(self.function)
        layers = list(layers_of(function))
        if any(inspect.isgeneratorfunction(layer) or inspect.isasyncgenfunction(layer) for layer in layers):
            raise ConfigurationError("a handler cannot yield: return its result")
        executor = _executor_for(function, options, host)
        self._thread_usage.in_use |= isinstance(executor, ThreadExecutor)
        self.results = Results(return_type_of(function), options.result, host.encoder)

        wrappers = DependencyWrappers(
            host.job_overrides,
            self.overrides,
            camel=host.encoder.camel,
            is_task_listener=declaration.is_task_listener,
            watched=around.dependency if around else None,
        )
        signature = wrappers.signature_for(parameters_of(function))
        dependencies = [wrappers.marker_for(marker) for marker in declaration.dependencies]
        if around is not None:
            signature.append(keyword(AROUND_RESOURCE, default=wrappers.marker_sharing(around.dependency)))
        self.recall_route = JobRoute(signature[-1:], ()) if around is not None else None
        self.route = JobRoute(signature, dependencies) if signature or dependencies else None
        self.needs_lifespan = wrappers.needs_lifespan

        self.inputs = [item for arguments in wrappers.arguments for item in arguments.inputs]
        self.is_agent = any(arguments.takes_tools for arguments in wrappers.arguments)
        if self.is_agent and (around is not None or declaration.is_task_listener):
            # One job can be several turns, and a stored result would answer them all alike.
            raise ConfigurationError("a handler that takes AdHocTools cannot be a task listener, or use `once`")
        undeclared = [*host.logged_variables, *(AGENT_VARIABLES if self.is_agent else ())]
        self.fetch, declared = _fetch(self.inputs, options, undeclared)
        for arguments in wrappers.arguments:
            arguments.prepare(declared)
        self.serial_reader = _serial_reader(self.inputs, options.serialize_by, declared)
        if around is not None:
            around.check({item.parameter.name for item in self.inputs})
        self.target = Target(
            options=options,
            executor=executor,
            arguments=wrappers.arguments,
            results=self.results,
            around=around,
            threads=host.threads,
            thread_usage=self._thread_usage,
        )


def _executor_for(function: Callable[..., Any], options: JobOptions, host: Host) -> Executor:
    if options.executor == "process":
        from fastapi_zeebe._handlers.executors.processes import ProcessExecutor

        return ProcessExecutor(function, host.processes)
    is_async = any(map(inspect.iscoroutinefunction, layers_of(function)))
    return LoopExecutor(function) if is_async else ThreadExecutor(function)


def _fetch(inputs: list[Input], options: JobOptions, undeclared: Sequence[str]) -> tuple[Fetch, set[str]]:
    names = [pair for item in inputs if item.kind != "header" for pair in item.names.items()]
    everything = options.fetch_variables == "all" or any(item.kind == "all" for item in inputs)
    declared = {name for name, _ in names} | set(() if options.fetch_variables == "all" else options.fetch_variables)
    # Python's spelling is fetched too, only so that a mix-up can be told from an absent optional variable.
    return Fetch(None if everything else declared, also=(*undeclared, *(python for _, python in names))), declared


def _serial_reader(inputs: list[Input], name: str | None, declared: set[str]) -> Reader | None:
    if name is None:
        return None
    for item in inputs:
        if item.parameter.name == name:
            return item.reader(declared)
    known = [item.parameter.name for item in inputs]
    raise ConfigurationError(f"serialize_by={name!r} is none of its parameters{suggestion(name, known)}")
