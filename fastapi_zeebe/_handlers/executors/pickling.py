"""The messages between the app and a handler's process: pickles, each after its length."""

import io
import pickle
import struct
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from tblib import Traceback

from fastapi_zeebe._model.cancellation import Cancellation

LENGTH = struct.Struct("!Q")


def framed(message: object) -> bytes:
    """The message with its length before it. Raises whatever pickle does."""
    content = pickled(message)
    return LENGTH.pack(len(content)) + content


def pickled(value: object) -> bytes:
    _Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


def can_pickle(value: object) -> bool:
    try:
        pickled(value)
    except Exception:
        return False
    return True


def with_stand_ins(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of an exception or a log record, with text in place of each value that cannot be pickled."""
    return {name: _or_text(value) for name, value in fields.items()}


def _or_text(value: object) -> object:
    # Every exception crosses, and this one may lead back to the one that is being pickled.
    return value if isinstance(value, str | int | float | BaseException | None) or _survives(value) else repr(value)


def _survives(value: object) -> bool:
    """Many objects can be pickled, but not unpickled."""
    try:
        pickle.loads(pickled(value))
    except Exception:
        return False
    return True


class _Pickler(pickle.Pickler):
    """A pickler that also takes a job, a traceback, and any exception."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Cancellation):  # It holds the run's task. A process is killed instead of cancelled.
            return Cancellation, ()
        if isinstance(value, TracebackType):
            return Traceback.as_traceback, (Traceback(value),)
        return _reduce_error(value) if isinstance(value, BaseException) else NotImplemented


def _reduce_error(error: BaseException) -> tuple[Any, ...]:
    links = {name: getattr(error, f"__{name}__") for name in ("traceback", "cause", "context", "suppress_context")}
    return *_recipe_for(error), (with_stand_ins(vars(error)), links), None, None, _restore_error


def _recipe_for(error: BaseException) -> tuple[Any, ...]:
    """A function that makes the exception again, and its arguments.

    By default pickle calls the class with `error.args`, which few exceptions' own `__init__` can take.
    """
    classes: tuple[Any, ...] = type(error).__mro__
    builtin = next(base for base in classes if base.__module__ == "builtins")
    if type(error).__reduce__ is builtin.__reduce__:
        importable = next(filter(can_pickle, classes))  # A class that was defined in a function is not.
        return _make_error, (importable, builtin, tuple(map(_or_text, error.__reduce__()[1])))
    try:
        function, arguments = pickle.loads(pickled(error.__reduce__()[:2]))
        function(*arguments)
    except Exception:  # As with pydantic's `ValidationError`, if it has an error type of the app's own.
        return builtin, (f"{type(error).__name__}: {error}",)
    return function, arguments


def _make_error(error_class: type, builtin: Any, arguments: tuple[Any, ...]) -> BaseException:
    error: BaseException = builtin.__new__(error_class, *arguments)
    builtin.__init__(error, *arguments)
    return error


def _restore_error(error: BaseException, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    attributes, links = state
    vars(error).update(attributes)
    for name, value in links.items():
        setattr(error, f"__{name}__", value)
