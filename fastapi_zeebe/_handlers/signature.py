"""Reading a handler's or a dependency's signature: what each parameter asks for."""

import copy
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from fastapi import Response, UploadFile, WebSocket, params
from fastapi.security import SecurityScopes
from pydantic.fields import FieldInfo
from starlette.background import BackgroundTasks
from starlette.requests import HTTPConnection

from fastapi_zeebe._handlers.agents.tools import AdHocTools
from fastapi_zeebe._handlers.markers import TaskHeader, Variable, Variables
from fastapi_zeebe._model.around import AROUND_CALL, AroundCall
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.listeners import UserTask

EMPTY = inspect.Parameter.empty
_MARKERS = (Variable, Variables, TaskHeader)


class Source(Enum):
    """Where a parameter's value comes from."""

    DEPENDENCY = auto()
    FASTAPI = auto()  # The request, and other things that FastAPI supplies by their type.
    JOB = auto()
    USER_TASK = auto()
    AD_HOC_TOOLS = auto()
    DATA = auto()  # Variables or a task header.
    HTTP_ONLY = auto()  # A header, a cookie or a form. In a job, it gets its default.
    OMITTED = auto()  # A WebSocket that the function can do without. An HTTP route passes none either.
    NEVER = auto()  # Something that a job cannot have.


@dataclass(frozen=True)
class Parameter:
    """One parameter of a handler or a dependency.

    Attributes:
        annotation: Its type, with pydantic's constraints.
        bare: Its type alone.
        marker: Its `Depends`, `Variable`, `Variables` or `TaskHeader`, if it has one.
        field: Its `Field(...)`, or one of FastAPI's such as `Query(...)`.
    """

    name: str
    source: Source
    annotation: Any
    bare: Any
    default: Any
    marker: Any
    field: FieldInfo | None

    @property
    def required(self) -> bool:
        return self.default is EMPTY and (self.field is None or self.field.is_required())


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """The parameters that we must supply. Raises `ConfigurationError` for one that can never be supplied."""
    parameters = []
    for parameter in signature_of(function).parameters.values():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD, parameter.POSITIONAL_ONLY):
            raise ConfigurationError(
                f"parameter {parameter.name!r} cannot be passed by its name: declare each variable as a parameter, "
                "or take them all with Annotated[dict, Variables()]"
            )
        if not (isinstance(function, functools.partial) and parameter.name in function.keywords):
            parameters.append(_read(parameter, function))
    if parameters and _is_unbound_self(parameters[0], function):
        raise ConfigurationError(
            f"it is a method without an instance, so nothing would fill {parameters[0].name!r}: register a bound "
            'method, as in zeebe.job("charge")(billing.charge)'
        )
    return [_omitted_if_optional(parameter, function) for parameter in parameters]


def return_type_of(function: Callable[..., Any]) -> Any:
    """The resolved return annotation, or `Any` if there is none."""
    return _resolve(signature_of(function).return_annotation, function, "return", {})


def union_members(annotation: Any) -> tuple[Any, ...]:
    """The members of a union. Any other type is its own only member."""
    return get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)


def layers_of(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """The callable, then each one that it wraps: through partials, decorators and `__call__`."""
    while True:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.isclass(function):
            return
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif inspect.isroutine(function):
            return
        else:
            function = type(function).__call__


def around_of(function: Callable[..., Any]) -> AroundCall | None:
    """The hook that a decorator such as `once` has set on the callable, or on one that it wraps."""
    return next(filter(None, (getattr(layer, AROUND_CALL, None) for layer in layers_of(function))), None)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """The signature, with its annotations unevaluated. Raises `ConfigurationError` if there is none."""
    try:
        if sys.version_info >= (3, 14):  # By default it evaluates the annotations, and fails on an unknown name.
            from annotationlib import Format

            return inspect.signature(function, annotation_format=Format.FORWARDREF)
        return inspect.signature(function)
    except (TypeError, ValueError):
        raise ConfigurationError("it has no signature to read: use a function, or wrap it in one") from None


def _is_unbound_self(first: Parameter, function: Callable[..., Any]) -> bool:
    *_, innermost = layers_of(function)
    enclosing = getattr(innermost, "__qualname__", "").rpartition(".")[0]
    is_in_class = bool(enclosing) and not enclosing.endswith("<locals>") and not inspect.isclass(innermost)
    code = getattr(innermost, "__code__", None)
    is_first = code is not None and code.co_varnames[:1] == (first.name,)
    return is_in_class and is_first and first.name in ("self", "cls") and first.marker is None


def _omitted_if_optional(parameter: Parameter, function: Callable[..., Any]) -> Parameter:
    """A decorator such as dishka's `inject` adds a WebSocket to the signature, which no function beneath it has."""
    if parameter.source is not Source.NEVER or WebSocket not in union_members(parameter.bare):
        return parameter
    is_needed = parameter.required and any(_requires(layer, parameter.name) for layer in layers_of(function))
    return parameter if is_needed else replace(parameter, source=Source.OMITTED)


def _requires(function: Any, name: str) -> bool:
    """Whether a function's own code needs this argument, whatever its `__signature__` says."""
    code = getattr(function, "__code__", None)
    if code is None:
        return inspect.isclass(function)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return name in names and name not in (function.__kwdefaults__ or ())


def _read(parameter: inspect.Parameter, function: Callable[..., Any]) -> Parameter:
    """As in a route, a dependency's type may be imported for type checkers only. Every other type must resolve."""
    unknown: dict[str, Any] = {}
    refusal: ConfigurationError | None = None
    while True:
        try:
            read = _classify(parameter, _resolve(parameter.annotation, function, parameter.name, unknown))
        except ConfigurationError as error:
            refusal = refusal or error
            if not isinstance(cause := error.__cause__, NameError) or not cause.name or cause.name in unknown:
                raise refusal from refusal.__cause__
            unknown[cause.name] = _Unknown
            continue
        if refusal and (read.source is not Source.DEPENDENCY or read.marker.dependency is _Unknown):
            raise refusal
        return read


class _Unknown:
    """A stand-in for a name that is not defined at run time."""

    def __class_getitem__(cls, _: object) -> type:
        return cls


def _resolve(annotation: Any, function: Callable[..., Any], name: str, unknown: dict[str, Any]) -> Any:
    if annotation is EMPTY:
        return Any
    *_, owner = layers_of(function)
    module = sys.modules.get(getattr(owner, "__module__", ""))
    namespace = getattr(owner, "__globals__", None) or (vars(module) if module else {})
    try:
        holder = types.SimpleNamespace(__annotations__={name: annotation})
        annotation = get_type_hints(holder, namespace, unknown, include_extras=True)[name]
    except Exception as error:
        raise ConfigurationError(
            f"the annotation of {name!r} cannot be resolved ({error}): define or import the type at module level"
        ) from error
    # `type Client = Annotated[...]`
    while get_origin(value := getattr(annotation, "__value__", None)) is Annotated and not get_args(annotation):
        annotation = value
    return annotation


def _classify(parameter: inspect.Parameter, annotation: Any) -> Parameter:
    bare, *metadata = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
    # `Limit | None`, where `Limit` is `Annotated[int, TaskHeader("limit")]`.
    inside = (get_args(member)[1:] for member in union_members(bare) if get_origin(member) is Annotated)
    metadata[:0] = [item for items in inside for item in items if isinstance(item, _MARKERS)]
    default = EMPTY if parameter.default is ... else parameter.default
    if isinstance(default, (params.Depends, FieldInfo, *_MARKERS)):
        metadata.append(default)
        default = EMPTY
    if uncalled := next((item for item in metadata if any(item is marker for marker in _MARKERS)), None):
        raise ConfigurationError(f"parameter {parameter.name!r} has {uncalled.__name__} without its brackets")
    marker = next((item for item in reversed(metadata) if isinstance(item, (params.Depends, *_MARKERS))), None)
    field = next((item for item in reversed(metadata) if isinstance(item, FieldInfo)), None)
    if isinstance(marker, params.Depends) and marker.dependency is None:
        marker = None if bare is Job else depending_on(marker, bare)
    constraints = [
        constraint
        for item in metadata
        if not isinstance(item, (params.Depends, *_MARKERS))
        for constraint in (_constraints(item) if isinstance(item, FieldInfo) else [item])
    ]
    annotation = Annotated[bare, *constraints] if constraints else bare
    return Parameter(parameter.name, _source(bare, marker, field), annotation, bare, default, marker, field)


def _constraints(field: FieldInfo) -> list[Any]:
    """A field's constraints, without its alias and default, which pydantic ignores outside a model."""
    tag = [FieldInfo(discriminator=field.discriminator)] if field.discriminator else []
    return [*field.metadata, *tag]


def _source(bare: Any, marker: Any, field: FieldInfo | None) -> Source:
    if marker is not None:
        return Source.DEPENDENCY if isinstance(marker, params.Depends) else Source.DATA
    classes = [part for member in union_members(bare) for part in (member, *get_args(member)) if inspect.isclass(part)]

    def is_any(*bases: type) -> bool:
        return any(base in getattr(cls, "__mro__", ()) for cls in classes for base in bases)

    if is_any(BackgroundTasks, WebSocket):
        return Source.NEVER
    if isinstance(field, params.Header | params.Cookie | params.Form) or is_any(UploadFile):
        return Source.HTTP_ONLY
    if is_any(HTTPConnection, Response, SecurityScopes):
        return Source.FASTAPI
    if is_any(AdHocTools):
        return Source.AD_HOC_TOOLS
    return Source.JOB if is_any(Job) else Source.USER_TASK if is_any(UserTask) else Source.DATA


def depending_on(marker: params.Depends, dependency: Callable[..., Any]) -> params.Depends:
    """The same `Depends`, with whatever options this FastAPI gives it, on another callable."""
    changed = copy.copy(marker)
    object.__setattr__(changed, "dependency", dependency)  # Frozen in newer releases.
    return changed
