"""The state of one evaluation."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from time import monotonic
from typing import Any

from fastapi_zeebe._embedded.feel.errors import MAX_SECONDS, MAX_STEPS, FeelError, check_string_length

MAX_WARNINGS = 20

Scope = dict[str, Any]
"""The names that the expression itself has bound. They hide variables."""

Code = Callable[["Run", Scope], Any]
"""A compiled expression."""


class Run:
    """One evaluation: its variables, its warnings, and the steps and time that it has used."""

    __slots__ = ("_deadline", "_now", "_steps", "call_depth", "variables", "warnings")

    def __init__(self, variables: Mapping[str, Any], now: datetime | None, warnings: list[str] | None) -> None:
        self.variables = variables
        self.warnings = warnings
        self.call_depth = 0
        self._now = now
        self._steps = 0
        self._deadline = monotonic() + MAX_SECONDS

    @property
    def now(self) -> datetime:
        if self._now is None:
            self._now = datetime.now(UTC)
        return self._now

    def warn(self, code: str, message: object) -> None:
        if self.warnings is not None and len(self.warnings) < MAX_WARNINGS:
            warning = f"[{code}] {message}"
            if warning not in self.warnings:
                self.warnings.append(warning)

    def spend(self, steps: int = 1) -> None:
        """Count steps. Raises `FeelError` when the limit of steps or of time is passed."""
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise FeelError(f"The evaluation takes more than the limit of {MAX_STEPS:,} steps")
        if monotonic() > self._deadline:
            raise FeelError(f"The evaluation takes longer than the limit of {MAX_SECONDS} seconds")

    def spend_on(self, made: Any) -> Any:
        """Count a new value by its size, so that the step limit bounds memory as well."""
        if type(made) is str:
            check_string_length(len(made))
            self.spend(len(made) // 128)
        else:
            self.spend(len(made) // 32 if type(made) in (list, dict) else 0)
        return made
