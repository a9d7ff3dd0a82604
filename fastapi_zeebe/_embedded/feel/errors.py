"""The errors of expressions and decisions, and the limits on their size and cost."""

MAX_SOURCE_LENGTH = 100_000
MAX_NESTING = 100
MAX_CALL_DEPTH = 64
MAX_STEPS = 2_000_000
MAX_SECONDS = 5
MAX_PATTERN_SECONDS = 1
MAX_STRING_LENGTH = 10_000_000
MAX_VALUE_SIZE = 2_000_000
MAX_VALUE_DEPTH = 200
MAX_DMN_BYTES = 4 * 1024 * 1024


class FeelSyntaxError(ValueError):
    """The text is not FEEL, or is past a limit of length or nesting."""


class FeelError(Exception):
    """The evaluation has no result, not even null: an `assert()` failed or a limit was passed."""


class DmnError(ValueError):
    """The file is not a DMN model that Zeebe would deploy."""


class Failure(Exception):
    """An operation failed, and its result is null. The text becomes a warning, so it names types and never values."""

    def __init__(self, message: str, code: str = "INVALID_TYPE") -> None:
        super().__init__(message)
        self.code = code


def check_string_length(length: int) -> None:
    if length > MAX_STRING_LENGTH:
        raise FeelError(f"A string is longer than the limit of {MAX_STRING_LENGTH:,} characters")
