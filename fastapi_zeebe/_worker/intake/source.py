"""The seam between the slots and a way of getting jobs."""

from typing import Protocol


class JobSource(Protocol):
    """Gets the jobs of one type. It takes credit from the type's `Slots`, and delivers jobs to them."""

    @property
    def busy(self) -> bool:
        """It is doing something other than waiting for credit or for the clock."""

    @property
    def problem(self) -> str | None:
        """Why it gets no jobs at present, in words that are safe to show in a probe."""

    async def run(self) -> None:
        """Work until the slots are stopping. No error may end this."""

    def wake(self) -> None:
        """The credit may have changed, or the slots have stopped."""
