"""The engine's errors: rejected commands, and steps that become incidents."""

from collections.abc import Callable, Sequence

from fastapi_zeebe._embedded.bpmn import BpmnModelError, Problem


class Rejection(Exception):
    """A command was refused, and changed nothing."""

    code = ""

    def as_answer_to(self, command: str) -> str:
        """The refusal as a gateway words it."""
        return f"Command '{command}' rejected with code '{self.code}': {self}"


class InvalidArgument(Rejection):
    """The command itself is invalid."""

    code = "INVALID_ARGUMENT"


class DeploymentRefused(InvalidArgument):
    """A deployment was refused. `problems` has every problem with the name of its file, however many there are."""

    def __init__(self, problems: Sequence[tuple[str, Problem]]) -> None:
        by_file: dict[str, list[Problem]] = {}
        for file, problem in problems:
            by_file.setdefault(file, []).append(problem)
        lines = [str(BpmnModelError(file, file_problems)) for file, file_problems in by_file.items()]
        super().__init__("Expected to deploy new resources, but encountered the following errors:\n" + "\n".join(lines))
        self.problems = list(problems)


class NotFound(Rejection):
    """The command refers to something that does not exist."""

    code = "NOT_FOUND"


class InvalidState(Rejection):
    """What the command refers to is in the wrong state."""

    code = "INVALID_STATE"


class AlreadyExists(Rejection):
    """The command would create something that exists already."""

    code = "ALREADY_EXISTS"


class Stuck(Exception):
    """A token's step failed. It becomes an incident, and resolving that runs the step, or `retry`, again.

    The message may quote the model, but never a variable's value.
    """

    def __init__(self, error_type: str, message: str) -> None:
        super().__init__(message)
        self.error_type = error_type
        self.retry: Callable[..., None] | None = None
