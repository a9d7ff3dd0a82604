"""What the check reports."""

from typing import Literal, TypeAlias

from pydantic import BaseModel

FindingKind: TypeAlias = Literal[
    "invalid-model",
    "no-decision",
    "no-form",
    "no-handler",
    "no-task",
    "uncaught-error",
    "missing-header",
    "no-timer",
    "misspelt-variable",
    "no-process",
    "no-message",
    "missing-input",
    "invalid-ad-hoc",
    "no-description",
    "no-tool-result",
]


class Finding(BaseModel, frozen=True):
    """One disagreement between handlers and models.

    Attributes:
        file: The model's file. For a handler that has no task it is the source file, and for a handle that is in no
            model it is `app`. Those have no `element_id`.
        name: The job type, error code, header, variable or id at fault.
        nearest: The name that was probably meant.
    """

    kind: FindingKind
    file: str
    element_id: str | None
    name: str
    nearest: str | None = None
    message: str

    def __str__(self) -> str:
        place = f"{self.file}: {self.element_id}" if self.element_id else self.file
        hint = f"; nearest: {self.nearest!r}" if self.nearest else ""
        return " ".join(f"{place}: {self.message}{hint} [{self.kind}]".splitlines())
