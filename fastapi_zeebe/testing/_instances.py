"""A process instance as a test sees it, and what a failed assertion says about it."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any, Self

from fastapi_zeebe._embedded import engine as _engine
from fastapi_zeebe._embedded.engine import JobState
from fastapi_zeebe._embedded.engine.records import HistoryEntry
from fastapi_zeebe._model.errors import InvalidVariables
from fastapi_zeebe._model.options import suggestion
from fastapi_zeebe._variables.encoding import Encoder
from fastapi_zeebe.testing._errors import HarnessError
from fastapi_zeebe.testing._mocks import as_sent, as_shown
from fastapi_zeebe.testing._stacks import traceback_of

__tracebackhide__ = True

_STEPS_SHOWN = 40
_JOBS_SHOWN = 5
_BODY = "MULTI_INSTANCE_BODY"
_JOB_STATES = {
    JobState.ACTIVATED: "is held or deferred",
    JobState.BACKING_OFF: "waits for its back-off, which advance() lets pass",
    JobState.ACTIVATABLE: "is not taken: its type is paused, disabled, full or limited, or not polled for its tenant",
}


@dataclass(frozen=True, kw_only=True)
class OpenIncident:
    """An incident that is not resolved. For a job's incident, `exception` is what its handler last raised."""

    key: str
    element_id: str
    error_type: str
    message: str
    exception: BaseException | None


class Instance:
    """A live view of a process instance.

    Each assertion raises `AssertionError` with the instance's state, or returns the view so that assertions chain. An
    element id that the model does not have raises `HarnessError`.
    """

    def __init__(
        self,
        record: _engine.Instance,
        errors: Mapping[int, BaseException],
        has_handler: Callable[[str], bool],
        encoder: Encoder,
    ) -> None:
        self.key = str(record.key)
        self.process_id = record.process_id
        self.tenant_id = record.tenant_id
        self._record = record
        self._errors = errors
        self._has_handler = has_handler
        self._encoder = encoder

    def __repr__(self) -> str:
        return f"<Instance {self.key} of {self.process_id!r}: {self.state}>"

    @property
    def business_id(self) -> str | None:
        """The business id that it was started with."""
        return self._record.business_id

    @property
    def state(self) -> str:
        """`ACTIVE`, `COMPLETED` or `TERMINATED`."""
        return self._record.state

    @property
    def variables(self) -> dict[str, Any]:
        """The variables of the process's own scope, by the engine's names and with JSON's types."""
        return as_shown(self._record.variables)

    @property
    def waiting_at(self) -> list[str]:
        """The id of each element that is active, sub-processes included."""
        return self._record.active_elements

    @property
    def passed(self) -> list[str]:
        """The id of each element that has completed, in order and once for each visit. A multi-instance counts once."""
        return [step.element_id for step in _element_steps(self._record) if step.event == "completed"]

    @property
    def incidents(self) -> list[OpenIncident]:
        """The open incidents of this instance, and of the processes that it has called."""
        return [
            OpenIncident(
                key=str(incident.key),
                element_id=incident.element_id,
                error_type=incident.error_type,
                message=incident.message,
                exception=self._errors.get(incident.job.key) if incident.job else None,
            )
            for record in with_called(self._record)
            for incident in record.active_incidents
        ]

    def assert_completed(self) -> Self:
        """Assert that the instance has reached its end."""
        return self._expect(self.state == "COMPLETED", "to have completed")

    def assert_terminated(self) -> Self:
        """Assert that the instance was cancelled. One that reaches a terminate end event counts as completed."""
        return self._expect(self.state == "TERMINATED", "to have been terminated")

    def assert_active(self) -> Self:
        """Assert that the instance has neither completed nor been terminated."""
        return self._expect(self.state == "ACTIVE", "to be active")

    def assert_waiting_at(self, element_id: str, *more: str) -> Self:
        """Assert that each of these elements is active."""
        missing = [name for name in self._known(element_id, *more) if name not in self.waiting_at]
        return self._expect(not missing, f"to wait at {_listed(missing)}")

    def assert_passed(self, element_id: str, *more: str, in_order: bool = False) -> Self:
        """Assert that each element has completed, or each flow was taken. An interrupted element has not passed."""
        wanted, path = self._known(element_id, *more), self._path()
        missing = [name for name in wanted if name not in path]
        self._expect(not missing, f"to have passed {_listed(missing)}")
        steps = iter(path)
        ordered = not in_order or all(name in steps for name in wanted)
        return self._expect(ordered, f"to have passed {_listed(wanted)} in that order")

    def assert_not_passed(self, element_id: str, *more: str) -> Self:
        """Assert that none of these elements has completed, and none of these flows was taken."""
        path = self._path()
        found = [name for name in self._known(element_id, *more) if name in path]
        return self._expect(not found, f"not to have passed {_listed(found)}")

    def assert_variables(self, variables: Mapping[str, Any] | None = None, /, **more: Any) -> Self:
        """Assert that the instance has these variables, by the engine's names. It may have others too.

        A `Decimal`, a date or a model is compared in the form in which it would be sent.
        """
        actual = self.variables
        wrong = [
            f"{name} == {value!r}, but it is {actual[name]!r}"
            if name in actual
            else f"{name} == {value!r}, but it is not set{suggestion(name, list(actual))}"
            for name, value in {**(variables or {}), **more}.items()
            if name not in actual or not self._is_value(actual[name], value)
        ]
        return self._expect(not wrong, f"to have {'; '.join(wrong)}")

    def assert_incident(self, element_id: str | None = None, *, message: str = "") -> Self:
        """Assert that the instance, or a process that it has called, has an open incident.

        If they are given, the incident must be at `element_id`, and its message must contain `message`.
        """
        found = any(
            element_id in (None, incident.element_id) and message in incident.message for incident in self.incidents
        )
        place, text = f" at {element_id!r}" * bool(element_id), f" that says {message!r}" * bool(message)
        return self._expect(found, f"to have an incident{place}{text}")

    def assert_no_incidents(self) -> Self:
        """Assert that neither the instance nor a process that it has called has an open incident."""
        return self._expect(not self.incidents, "to have no incidents")

    def describe(self) -> str:
        """A text with where the instance is, its path, its incidents, and the tracebacks of its unfinished jobs."""
        return "\n".join(line for record in with_called(self._record) for line in self._lines(record))

    def _lines(self, record: _engine.Instance) -> Iterator[str]:
        yield f"Instance {record.key} of {record.process_id!r} is {record.state}"
        if record.active_elements:
            yield f"  waiting at: {_listed(list(dict.fromkeys(record.active_elements)))}"
        for gateway, arrived in (
            pair for token in record.tokens if token.ended is None for pair in (token.joins or {}).items()
        ):
            missing = [flow.source.id for flow in gateway.incoming if flow not in arrived]
            yield f"  join {gateway.id!r} waits for: {_listed(missing)}"
        steps = [
            step.element_id + " (interrupted)" * (step.event == "terminated")
            for step in _element_steps(record)
            if step.event in ("completed", "terminated")
        ]
        yield f"  path: {'... > ' * (len(steps) > _STEPS_SHOWN)}{' > '.join(steps[-_STEPS_SHOWN:]) or 'nothing yet'}"
        for incident in record.active_incidents[:_JOBS_SHOWN]:
            yield f"  incident at {incident.element_id!r}: {incident.error_type}: {incident.message}"
        unfinished = [job for job in record.jobs if job.ended is None or job.state is JobState.CANCELED]
        for job in [job for job in unfinished if job.ended is None or job.key in self._errors][:_JOBS_SHOWN]:
            if job.state is JobState.ACTIVATABLE and not self._has_handler(job.type):
                yield f"  job {job.type!r} has no handler: write one, or call mock_job({job.type!r})"
            elif job.state in _JOB_STATES:
                yield f"  job {job.type!r} {_JOB_STATES[job.state]}"
            if error := self._errors.get(job.key):
                yield f"  job {job.type!r} at {job.element_id!r} raised:"
                yield textwrap.indent(traceback_of(error), "    ")

    def _is_value(self, actual: Any, expected: Any) -> bool:
        try:
            return _same(actual, expected) or _same(actual, as_sent(self._encoder, {"value": expected})["value"])
        except InvalidVariables:  # A matcher, such as pytest.approx, that did not match.
            return False

    def _path(self) -> list[str]:
        return [step.element_id for step in _element_steps(self._record) if step.event in ("completed", "taken")]

    def _known(self, *element_ids: str) -> list[str]:
        """The ids, once checked against the model. With a typo, `assert_not_passed` could never fail."""
        known = [*self._record.definition.element_ids, *self._record.definition.flow_ids]
        for element_id in element_ids:
            if element_id not in known:
                raise HarnessError(f"{self.process_id!r} has no element {element_id!r}{suggestion(element_id, known)}")
        return list(element_ids)

    def _expect(self, holds: bool, what: str) -> Self:
        if not holds:
            raise AssertionError(f"Expected the instance {what}.\n{self.describe()}")
        return self


def with_called(record: _engine.Instance) -> list[_engine.Instance]:
    """The instance, and those that it has called and that still run."""
    found = [record]
    for parent in found:
        found.extend(
            child.instance
            for token in parent.tokens
            for child in token.children.values()
            if child.instance is not parent
        )
    return found


def _element_steps(record: _engine.Instance) -> list[HistoryEntry]:
    """The history without the process itself, and without the iterations of multi-instance elements."""
    bodies = {step.element_id for step in record.history if step.kind == _BODY}
    return [
        step
        for step in record.history
        if step.kind != "PROCESS" and (step.element_id in bodies) == (step.kind == _BODY)
    ]


def _listed(element_ids: list[str]) -> str:
    return ", ".join(map(repr, element_ids))


def _same(actual: Any, expected: Any) -> bool:
    """In Python `True == 1`, but not in FEEL."""
    if actual != expected:
        return False
    if isinstance(expected, dict):
        return all(_same(actual[key], item) for key, item in expected.items())
    if isinstance(expected, list):
        return all(map(_same, actual, expected))
    return not isinstance(expected, Number) or isinstance(actual, bool) == isinstance(expected, bool)
