"""The arguments that come from the job itself: variables, task headers, the job and its user task."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeAlias, get_origin

from fastapi import params
from pydantic import AliasChoices, AliasPath, PydanticUndefinedAnnotation, PydanticUserError
from pydantic_core import from_json

from fastapi_zeebe._handlers.agents.tools import AdHocTools
from fastapi_zeebe._handlers.markers import TaskHeader, Variable, Variables
from fastapi_zeebe._handlers.signature import EMPTY, Parameter, Source
from fastapi_zeebe._model.around import InputValue
from fastapi_zeebe._model.errors import ConfigurationError, InvalidVariables
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.names import to_camel, wrong_spelling
from fastapi_zeebe._variables.decoding import Decoder

Reader: TypeAlias = Callable[[Job], Any]


class Input:
    """A parameter that receives variables or a task header. Raises `ConfigurationError` if it never could.

    Attributes:
        kind: One variable, one variable for each field, every variable, or a task header.
        names: Python's spelling of each variable or header that it reads, by the engine's.
    """

    kind: Literal["variable", "fields", "all", "header"]

    def __init__(self, parameter: Parameter, *, camel: bool) -> None:
        self.parameter = parameter
        self.decoder = _decoder_for(parameter, camel)
        marker, field, fields = parameter.marker, parameter.field, self.decoder.fields()
        if isinstance(marker, Variables) or (isinstance(field, params.Query) and fields is not None):
            self.kind, self.names = "all" if fields is None else "fields", fields or {}
            if fields is None and not _is_mapping(parameter.bare):
                raise ConfigurationError(
                    f"parameter {parameter.name!r}: Variables() needs a model, a dataclass or dict"
                )
            return
        self.kind = "header" if isinstance(marker, TaskHeader) else "variable"
        exact = marker.name if isinstance(marker, Variable | TaskHeader) else _alias(parameter)
        self.name = exact or (to_camel(parameter.name) if camel else parameter.name)
        self.names = {self.name: exact or parameter.name}

    def reader(self, declared: Collection[str]) -> Reader:
        """A function that reads the argument from a job.

        `declared` has every variable that the handler reads. A name in it is never taken for a misspelling.
        """
        misspelt = {python: name for name, python in self.names.items() if python not in declared}
        if self.kind == "all":
            return lambda job: self.decoder(dict(job.variables), "")
        if self.kind == "header":
            return self._read_header
        if self.kind == "fields":
            wanted = [*self.names, *misspelt]
            return lambda job: self.decoder(
                {name: job.variables.raw[name] for name in wanted if name in job.variables.raw}, ""
            )
        name, decode, python = self.name, self.decoder, next(iter(misspelt), None)

        def read(job: Job) -> Any:
            variables = job.variables.raw
            if python in variables:
                raise wrong_spelling(python, name)
            return decode(variables[name], name) if name in variables else self._default("variable")

        return read

    def describe(self, value: Any, job: Job) -> InputValue:
        """The value that this parameter has in a job, with what the engine sent for it."""
        source = job.headers if self.kind == "header" else job.variables.raw
        sent = (
            dict(job.variables) if self.kind == "all" else {name: source[name] for name in self.names if name in source}
        )
        has_factory = getattr(self.parameter.field, "default_factory", None) is not None
        return InputValue(value, sent, is_generated=has_factory and not sent)

    def _read_header(self, job: Job) -> Any:
        if self.name not in job.headers:
            return self._default("task header")
        text = job.headers[self.name]
        try:
            return self.decoder(text, self.name)
        except InvalidVariables as error:
            # A header is always text, and pydantic reads no text as `Literal[1, 2]`, an enum of numbers or a list.
            with suppress(ValueError):
                return self.decoder(from_json(text, allow_inf_nan=False), self.name)
            raise InvalidVariables(str(error).replace("variable", "task header", 1)) from None

    def _default(self, what: str) -> Any:
        if self.parameter.required:
            raise InvalidVariables(f"{what} {self.name!r} is missing")
        return _default_of(self.parameter)


class Arguments:
    """The arguments of one handler or dependency that FastAPI does not supply."""

    def __init__(self, parameters: Sequence[Parameter], *, camel: bool, is_task_listener: bool) -> None:
        self.inputs = [Input(parameter, camel=camel) for parameter in parameters if parameter.source is Source.DATA]
        self.takes_tools = any(parameter.source is Source.AD_HOC_TOOLS for parameter in parameters)
        self._readers: dict[str, Reader] = {}
        for parameter in parameters:
            if parameter.source is Source.JOB:
                self._readers[parameter.name] = lambda job: job
            elif parameter.source is Source.USER_TASK and is_task_listener:
                self._readers[parameter.name] = lambda job: job.user_task
            elif parameter.source is Source.USER_TASK:
                raise ConfigurationError(f"parameter {parameter.name!r} is a UserTask, which only a task_listener gets")
            elif parameter.source is Source.AD_HOC_TOOLS:
                self._readers[parameter.name] = AdHocTools
            elif parameter.source is Source.NEVER:
                type_name = getattr(parameter.bare, "__name__", parameter.bare)
                raise ConfigurationError(
                    f"parameter {parameter.name!r} is {type_name}, which a job does not have: do the work in the "
                    "handler, or replace its dependency with job_overrides"
                )
            elif parameter.source is Source.HTTP_ONLY:
                self._readers[parameter.name] = _default_reader(parameter)

    def prepare(self, declared: Collection[str]) -> None:
        """Make the readers of variables, once all that the handler and its dependencies declare is known."""
        self._readers |= {item.parameter.name: item.reader(declared) for item in self.inputs}

    def __bool__(self) -> bool:
        return bool(self.inputs or self._readers)

    def read(self, job: Job) -> dict[str, Any]:
        """The arguments for one job. Raises `InvalidVariables`, which lists every problem."""
        arguments, problems = {}, []
        for name, reader in self._readers.items():
            try:
                arguments[name] = reader(job)
            except InvalidVariables as error:
                problems.append(str(error))
        if problems:
            raise InvalidVariables("; ".join(problems))
        return arguments


def _decoder_for(parameter: Parameter, camel: bool) -> Decoder:
    not_a_variable = (
        f"parameter {parameter.name!r} would be a variable, but pydantic cannot validate its type from JSON: "
        "if it is a dependency, declare it with Depends(...)"
    )
    try:
        decoder = Decoder(parameter.annotation, camel=camel)
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        raise ConfigurationError(not_a_variable) from error
    if parameter.required and decoder.shape.root["type"] in ("callable", "is-instance", "is-subclass"):
        raise ConfigurationError(not_a_variable)
    for model in decoder.record_types:
        if getattr(model, "model_config", {}).get("table"):
            raise ConfigurationError(
                f"parameter {parameter.name!r} has {model.__name__}, and SQLModel does not validate a table model: "
                "use its base model, or load the row in a dependency"
            )
    return decoder


def _default_reader(parameter: Parameter) -> Reader:
    """For a header, a cookie or a form field, which a job never has."""
    if parameter.required:
        what = type(parameter.field).__name__ if parameter.field else "File"
        raise ConfigurationError(
            f"parameter {parameter.name!r} needs an HTTP request ({what}), which a job does not have: replace its "
            "dependency with Zeebe(job_overrides={http_dependency: job_dependency})"
        )
    return lambda _: _default_of(parameter)


def _default_of(parameter: Parameter) -> Any:
    if parameter.default is EMPTY and parameter.field is not None:
        return parameter.field.get_default(call_default_factory=True)
    return copy.deepcopy(parameter.default)  # As in a route: what one job does to it must not reach the next.


def _alias(parameter: Parameter) -> str | None:
    field = parameter.field
    aliases = (field.validation_alias, field.alias) if field else ()
    if any(isinstance(alias, AliasChoices | AliasPath) for alias in aliases):
        raise ConfigurationError(
            f"parameter {parameter.name!r} is one variable, of one name: put AliasChoices or AliasPath on a field of "
            "a model, and take that with Variables()"
        )
    return next((alias for alias in aliases if isinstance(alias, str)), None)


def _is_mapping(annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    return origin is Any or (isinstance(origin, type) and issubclass(origin, Mapping))
