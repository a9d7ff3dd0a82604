"""All that is worked out once about a handler, so that a job does the least."""

import inspect
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastapi_zeebe._handlers.call import AROUND_RESOURCE
from fastapi_zeebe._handlers.executors.threads import Threads
from fastapi_zeebe._handlers.fastapi.dependencies import Overrides, StandIns, keyword
from fastapi_zeebe._handlers.fastapi.route import JobRoute
from fastapi_zeebe._handlers.inputs import Input, Reader
from fastapi_zeebe._handlers.results import Results
from fastapi_zeebe._handlers.router import Declaration
from fastapi_zeebe._handlers.signature import around_of, layers_of, parameters_of, return_type_of
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.job import Fetch
from fastapi_zeebe._model.options import JobOptions, suggestion
from fastapi_zeebe._variables.encoding import Encoder


@dataclass(kw_only=True)
class Host:
    """The app that handlers run in. `state` is the lifespan's, where it could be found."""

    app: Any
    encoder: Encoder
    job_overrides: Overrides
    logged_variables: Sequence[str] = ()
    state: MutableMapping[str, Any] | None = None
    threads: Threads = field(default_factory=Threads)


class Plan:
    """Opens nothing, so tools can make one without a lifespan. Raises `ConfigurationError` for a bad handler.

    Attributes:
        inputs: The data that the handler and its dependencies read.
        route: `None` for a handler without dependencies, which is called directly.
        recall_route: Opens only what `around` needs.
        overrides: The app's dependency overrides that it was made for.
    """

    def __init__(self, declaration: Declaration, options: JobOptions, host: Host) -> None:
        self.declaration = declaration
        self.options = options
        self.function = declaration.function
        self.threads = host.threads
        self.overrides = dict(getattr(host.app, "dependency_overrides", {}))
        self.around = around_of(self.function)
        try:
            self._read(declaration, options, host)
        except ConfigurationError as error:
            raise ConfigurationError(f"{declaration.name}: {error}") from error.__cause__

    def _read(self, declaration: Declaration, options: JobOptions, host: Host) -> None:
        layers = list(layers_of(self.function))
        if any(inspect.isgeneratorfunction(each) or inspect.isasyncgenfunction(each) for each in layers):
            raise ConfigurationError("a handler cannot yield: return its result")
        self.is_async = any(map(inspect.iscoroutinefunction, layers))
        self.results = Results(return_type_of(self.function), options.result, host.encoder)
        stand_ins = StandIns(
            host.job_overrides, self.overrides, camel=host.encoder.camel, is_task_listener=declaration.is_task_listener
        )
        signature = stand_ins.signature_for(parameters_of(self.function))
        dependencies = [stand_ins.marker_for(each) for each in declaration.dependencies]
        if self.around is not None:
            signature.append(keyword(AROUND_RESOURCE, default=stand_ins.marker_sharing(self.around.dependency)))
        self.recall_route = JobRoute(signature[-1:], ()) if self.around is not None else None
        self.route = JobRoute(signature, dependencies) if signature or dependencies else None
        self.needs_lifespan = stand_ins.needs_lifespan
        self.arguments = stand_ins.arguments
        self.inputs = [each for arguments in self.arguments for each in arguments.inputs]
        self.fetch, declared = _fetch(self.inputs, options, host.logged_variables)
        for arguments in self.arguments:
            arguments.prepare(declared)
        self.serial_reader = _serial_reader(self.inputs, options.serialize_by, declared)
        if self.around is not None:
            self.around.check({each.parameter.name for each in self.inputs})


def _fetch(inputs: list[Input], options: JobOptions, logged: Sequence[str]) -> tuple[Fetch, set[str]]:
    names = [pair for each in inputs if each.kind != "header" for pair in each.names.items()]
    everything = options.fetch_variables == "all" or any(each.kind == "all" for each in inputs)
    declared = {name for name, _ in names} | set(() if options.fetch_variables == "all" else options.fetch_variables)
    # Python's spelling is fetched too, only so that a mix-up can be told from an absent optional variable.
    return Fetch(None if everything else declared, also=(*logged, *(python for _, python in names))), declared


def _serial_reader(inputs: list[Input], name: str | None, declared: set[str]) -> Reader | None:
    if name is None:
        return None
    for each in inputs:
        if each.parameter.name == name:
            return each.reader(declared)
    known = [each.parameter.name for each in inputs]
    raise ConfigurationError(f"serialize_by={name!r} is none of its parameters{suggestion(name, known)}")
