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
    """`name` is the option `result`. `decoder` is `None` where the annotation promises nothing."""

    def __init__(self, annotation: Any, name: str | None, encoder: Encoder) -> None:
        self._name = name
        self.encoder = encoder
        members = [each for each in _members(annotation) if each not in _NOT_VARIABLES]
        self.decoder: Decoder | None = None
        values = [each for each in members if each is not type(None)]
        if name is None and values and all(map(_is_one_value, values)):
            raise ConfigurationError("it returns one value, which needs a variable's name: add result='name'")
        if members and members not in ([Any], [type(None)]):
            try:
                self.decoder = Decoder(reduce(or_, members), camel=encoder.camel, for_results=True)
            except (PydanticUserError, PydanticUndefinedAnnotation) as error:
                raise ConfigurationError(
                    "pydantic cannot validate its return type: return a mapping, a model or a dataclass"
                ) from error
        # As with a route's response model, a subclass's further fields are not sent.
        self._declared: Dumper | None = None
        if self.decoder is not None and (
            self.decoder.record_types
            or any("serialization" in node or "config" in node for node in self.decoder.shape.nodes)
        ):
            self._declared = Dumper(self.decoder.shape)

    def outcome(self, returned: Any, job: Job, *, checked: bool = True) -> Outcome:
        """`checked` is off for a result that an exception handler gave in the handler's place."""
        if isinstance(returned, _SPECIAL):
            return self._special(returned, job)
        if checked and self.decoder is not None:
            returned = self._validate(self.decoder, returned)
        return self._complete(returned, job, self._declared if checked else None, self._name)

    def from_middleware(self, returned: Any, job: Job) -> Outcome:
        """Middleware serves many handlers, so it deals in variables, whatever their `result` options are."""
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
        activate = [each if isinstance(each, str) else (each[0], encode(each[1])) for each in returned.activate]
        return Complete(encode(returned.variables), dataclasses.replace(returned, activate=activate, variables=None))


def as_result(outcome: Outcome) -> Any:
    """What a handler could return to get this outcome, with its variables validated, filtered and encoded already."""
    if not isinstance(outcome, Complete):
        return outcome
    if isinstance(outcome.result, AdHocResult):
        return dataclasses.replace(outcome.result, variables=outcome.variables)
    return outcome.variables if outcome.result is None else outcome.result


def _members(annotation: Any) -> Iterator[Any]:
    """`type Result = Receipt | Defer` is opened, as pydantic must not see `Defer`. Other aliases are left to it."""
    for member in union_members(annotation):
        inside = list(_members(member.__value__)) if hasattr(member, "__value__") and not get_args(member) else []
        yield from inside if any(each in _NOT_VARIABLES for each in inside) else [member]


def _is_one_value(annotation: Any) -> bool:
    """Such a result could be refused only after the handler had done its work."""
    origin = get_origin(annotation) or annotation
    if origin is Annotated:
        return _is_one_value(get_args(annotation)[0])
    single = (Number, Sequence, Set, date, time, timedelta, UUID, Enum)
    return origin is Literal or (isinstance(origin, type) and issubclass(origin, single))
