"""What task listeners get and return, and what the job of an ad-hoc sub-process returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self


@dataclass(frozen=True, slots=True, kw_only=True)
class UserTask:
    """The user task that a task listener runs for.

    `event` is `creating`, `assigning`, `updating`, `completing` or `canceling`.
    """

    key: str | None
    event: str
    action: str | None = None
    assignee: str | None = None
    candidate_users: Sequence[str] = ()
    candidate_groups: Sequence[str] = ()
    changed_attributes: Sequence[str] = ()
    due_date: datetime | None = None
    follow_up_date: datetime | None = None
    form_key: str | None = None
    priority: int | None = None


@dataclass(frozen=True, slots=True)
class UserTaskResult:
    """A task listener's answer, which denies or corrects the change. Make one with `deny` or `correct`."""

    denied_reason: str | None = None
    corrections: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def deny(cls, reason: str = "") -> Self:
        """Refuse the assignment, update or completion. The person who asked for it sees the reason."""
        return cls(denied_reason=reason)

    @classmethod
    def correct(
        cls,
        *,
        assignee: str | None = None,
        candidate_users: Sequence[str] | None = None,
        candidate_groups: Sequence[str] | None = None,
        due_date: datetime | Literal[""] | None = None,
        follow_up_date: datetime | Literal[""] | None = None,
        priority: int | None = None,
    ) -> Self:
        """Let the change go on, with these attributes set. `""` or `[]` clears one.

        Raises:
            TypeError: A list of candidates is a single string.
            ValueError: A date has no time zone.
        """
        if isinstance(candidate_users, str) or isinstance(candidate_groups, str):
            raise TypeError("candidate_users and candidate_groups are lists of names")
        if any(isinstance(moment, datetime) and moment.tzinfo is None for moment in (due_date, follow_up_date)):
            raise ValueError("due_date and follow_up_date need a time zone")
        given = {
            "assignee": assignee,
            "candidate_users": candidate_users,
            "candidate_groups": candidate_groups,
            "due_date": due_date,
            "follow_up_date": follow_up_date,
            "priority": priority,
        }
        return cls(corrections={name: value for name, value in given.items() if value is not None})


@dataclass(frozen=True, slots=True)
class AdHocResult:
    """The result of an ad-hoc sub-process's job, which says what the sub-process does next.

    Attributes:
        activate: The elements to start: each an id, or a pair of an id and its own variables.
        completed: End the sub-process, once its running elements have ended.
        cancel_remaining: Cancel the elements that are still running.
        variables: The variables that the job is completed with.

    Raises:
        TypeError: `activate` is not a list.
        ValueError: It both activates elements and is completed.
    """

    activate: Sequence[str | tuple[str, Any]] = ()
    completed: bool = False
    cancel_remaining: bool = False
    variables: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.activate, str | Mapping):
            raise TypeError("activate is a list of element ids, or of (element id, variables) pairs")
        if self.activate and self.completed:
            raise ValueError("an ad-hoc sub-process cannot both activate elements and be completed")
