"""From what a handler returned to an outcome: validated against its annotation, and encoded."""

import dataclasses
from collections.abc import Iterator, Sequence, Set
from datetime import date, time, timedelta
from enum import Enum
from functools import reduce
from numbers import Number
from operator import or_
from typing import Annotated, Any, Literal, Never, NoReturn, get_args, get_origin
from uuid import UUID

from pydantic import PydanticUndefinedAnnotation, PydanticUserError

from fastapi_zeebe._handlers.signature import union_members
from fastapi_zeebe._model.errors import ConfigurationError, InvalidVariables
from fastapi_zeebe._model.job import Job
from fastapi_zeebe._model.listeners import AdHocResult, UserTaskResult
from fastapi_zeebe._model.outcomes import CHOSEN, Complete, Defer, Outcome
from fastapi_zeebe._variables.decoding import Decoder
from fastapi_zeebe._variables.dumping import Dumper
from fastapi_zeebe._variables.encoding import Encoder

_NOT_VARIABLES = (Defer, UserTaskResult, AdHocResult, Never, NoReturn)
_SPECIAL = (Defer, UserTaskResult, AdHocResult, *CHOSEN)


class Results:
    """Turns what one handler returns into an outcome. Raises `ConfigurationError` for a return type that cannot work.

    Args:
        annotation: The handler's return type.
        name: The option `result`.

    Attributes:
        decoder: Validates the result. It is `None` if the return type says nothing.
    """

    def __init__(self, annotation: Any, name: str | None, encoder: Encoder) -> None:
        self._name = name
        self.encoder = encoder
        members = [member for member in _members(annotation) if member not in _NOT_VARIABLES]
        self.decoder: Decoder | None = None
        values = [member for member in members if member is not type(None)]
        if name is None and values and all(map(_is_one_value, values)):
            raise ConfigurationError("it returns one value, which needs a variable's name: add result='name'")
        if members and members not in ([Any], [type(None)]):
            try:
                self.decoder = Decoder(reduce(or_, members), camel=encoder.camel, for_results=True)
            except (PydanticUserError, PydanticUndefinedAnnotation) as error:
                raise ConfigurationError(
                    "pydantic cannot validate its return type: return a mapping, a model or a dataclass"
                ) from error
        self._declared = _dumper_for(self.decoder) if self.decoder else None

    def outcome(self, returned: Any, job: Job, *, checked: bool = True) -> Outcome:
        """The outcome for a result. Raises `InvalidVariables` if it is not valid, or cannot be sent.

        An exception handler's result is not `checked` against the handler's return type.
        """
        if isinstance(returned, _SPECIAL):
            return self._special(returned, job)
        if checked and self.decoder is not None:
            returned = self._validate(self.decoder, returned)
        return self._complete(returned, job, self._declared if checked else None, self._name)

    def from_middleware(self, returned: Any, job: Job) -> Outcome:
        """The outcome for what middleware returned. That is always variables, whatever the option `result` says."""
        return self._special(returned, job) if isinstance(returned, _SPECIAL) else self._complete(returned, job)

    def _complete(self, returned: Any, job: Job, declared: Dumper | None = None, name: str | None = None) -> Complete:
        if job.kind == "task_listener" and returned:
            raise InvalidVariables("a task listener cannot set variables: return None or a UserTaskResult")
        return Complete(self.encoder.variables(returned, declared, name))

    def _validate(self, decoder: Decoder, returned: Any) -> Any:
        try:
            return decoder(returned, self._name or "")
        except InvalidVariables as error:
            raise InvalidVariables(f"the result is not valid: {error}") from None

    def _special(self, returned: Any, job: Job) -> Outcome:
        if isinstance(returned, Exception):
            raise returned
        if isinstance(returned, Defer):
            return returned
        is_ad_hoc = isinstance(returned, AdHocResult)
        if job.kind != ("ad_hoc" if is_ad_hoc else "task_listener"):
            expected = "an ad-hoc sub-process" if is_ad_hoc else "a task listener"
            raise InvalidVariables(f"{type(returned).__name__} is only for the job of {expected}")
        encode = self.encoder.variables
        if not is_ad_hoc:
            reason = None if returned.denied_reason is None else str(returned.denied_reason)
            return Complete({}, UserTaskResult(reason, encode(returned.corrections)))
        activate = [item if isinstance(item, str) else (item[0], encode(item[1])) for item in returned.activate]
        return Complete(encode(returned.variables), dataclasses.replace(returned, activate=activate, variables=None))


def as_result(outcome: Outcome) -> Any:
    """An outcome as middleware sees it: in the form of a handler's result, with its variables encoded already."""
    if not isinstance(outcome, Complete):
        return outcome
    if isinstance(outcome.result, AdHocResult):
        return dataclasses.replace(outcome.result, variables=outcome.variables)
    return outcome.variables if outcome.result is None else outcome.result


def _dumper_for(decoder: Decoder) -> Dumper | None:
    """A dumper for the declared type, unless going by the value's own class would send the same."""
    # As with a route's response model, the further fields of a subclass are not sent.
    matters = decoder.record_types or any("serialization" in node or "config" in node for node in decoder.shape.nodes)
    return Dumper(decoder.shape) if matters else None


def _members(annotation: Any) -> Iterator[Any]:
    """The members of a return type. `type Result = Receipt | Defer` is opened, since pydantic must not see `Defer`."""
    for member in union_members(annotation):
        inside = list(_members(member.__value__)) if hasattr(member, "__value__") and not get_args(member) else []
        yield from inside if any(inner in _NOT_VARIABLES for inner in inside) else [member]


def _is_one_value(annotation: Any) -> bool:
    """Whether the type can never be a mapping of variables. Better to say so before the handler does its work."""
    origin = get_origin(annotation) or annotation
    if origin is Annotated:
        return _is_one_value(get_args(annotation)[0])
    single = (Number, Sequence, Set, date, time, timedelta, UUID, Enum)
    return origin is Literal or (isinstance(origin, type) and issubclass(origin, single))
