"""What the check reports."""

from typing import Literal, TypeAlias

from pydantic import BaseModel

FindingKind: TypeAlias = Literal[
    "no-handler", "no-task", "uncaught-error", "missing-header", "no-timer", "misspelt-variable"
]


class Finding(BaseModel, frozen=True):
    """`name` is the job type, error code, header or variable at fault, and `nearest` what it may have been meant for.

    A handler that has no task is found in its source file, and has no `element_id`.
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
        return f"{' '.join(place.splitlines())}: {self.message}{hint} [{self.kind}]"
