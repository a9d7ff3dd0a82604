"""Handles: the name of a process, a message or a decision, with the types of what goes in and comes out."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias

from pydantic import BaseModel, PydanticUserError, TypeAdapter
from typing_extensions import TypeVar, is_typeddict

from fastapi_zeebe._model.errors import ConfigurationError

_Input = TypeVar("_Input", default=Any)
_Result = TypeVar("_Result", default=Any)


@dataclass(frozen=True)
class ProcessHandle(Generic[_Input, _Result]):
    """A process id with types, made by `zeebe.process(...)`. It goes wherever the id goes.

    Attributes:
        id: The process id in the BPMN model.
        input: The model, dataclass or `TypedDict` of the variables of a start, or `None` for any variables.
        result: The type that `start_process_and_wait` returns, or `None` for a `ProcessInstance`.
    """

    id: str
    input: type[_Input] | None = None
    result: type[_Result] | None = None

    def __post_init__(self) -> None:
        _check("process", self.id, self.input)


@dataclass(frozen=True)
class MessageHandle(Generic[_Input]):
    """A message name with a type, made by `zeebe.message(...)`. It goes wherever the name goes.

    Attributes:
        name: The message's name in the BPMN model.
        input: The model, dataclass or `TypedDict` of the message's variables, or `None` for any variables.
    """

    name: str
    input: type[_Input] | None = None

    def __post_init__(self) -> None:
        _check("message", self.name, self.input)


@dataclass(frozen=True)
class DecisionHandle(Generic[_Input, _Result]):
    """A decision id with types, made by `zeebe.decision(...)`. It goes wherever the id goes.

    Attributes:
        id: The decision id in the DMN model.
        input: The model, dataclass or `TypedDict` of the decision's inputs, or `None` for any variables.
        result: The type of the decision's output, such as `Score`, `int` or `list[str]`, or `None` for a `Decision`.
    """

    id: str
    input: type[_Input] | None = None
    result: type[_Result] | None = None

    def __post_init__(self) -> None:
        _check("decision", self.id, self.input)


Handle: TypeAlias = ProcessHandle[Any, Any] | MessageHandle[Any] | DecisionHandle[Any, Any]


def _check(kind: str, name: object, input_type: Any) -> None:
    if not isinstance(name, str) or not name.strip():
        raise ConfigurationError(f'a {kind} handle needs the name that the model uses: zeebe.{kind}("name", ...)')
    is_record = isinstance(input_type, type) and (
        issubclass(input_type, BaseModel) or dataclasses.is_dataclass(input_type)
    )
    if is_typeddict(input_type):
        try:
            TypeAdapter(input_type)
        except PydanticUserError as error:  # Such as for `typing.TypedDict` on Python 3.11.
            raise ConfigurationError(f"{kind} {name!r}: pydantic cannot validate its input: {error.message}") from error
    elif input_type is not None and not is_record:
        raise ConfigurationError(f"{kind} {name!r}: input must be a pydantic model class, a dataclass or a TypedDict")
