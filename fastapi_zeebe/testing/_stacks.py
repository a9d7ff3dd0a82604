"""Where the app's code is, or was when it raised, without the libraries' frames around it."""

import itertools
import os
import sys
import sysconfig
import traceback
from pathlib import Path
from types import FrameType
from typing import Any

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"
_LIBRARIES = (_PACKAGE, sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"))


def traceback_of(error: BaseException) -> str:
    """From the app's first frame on, or whole if it has none."""
    step = error.__traceback__
    while step is not None and not _is_app_code(step.tb_frame):
        step = step.tb_next
    return "".join(traceback.format_exception(type(error), error, step or error.__traceback__)).rstrip()


def stack_of(coroutine: object) -> list[str]:
    """Where a suspended coroutine waits. `Task.get_stack` would give only the outermost frame."""
    frames: list[FrameType] = []
    step: Any = coroutine
    while frame := getattr(step, "cr_frame", None):
        frames.append(frame)
        step = step.cr_await
    return _format_app_frames(frames)


def handler_threads() -> list[str]:
    """A `def` handler is in some thread that has the library's frames below it."""
    lines = []
    for top in sys._current_frames().values():
        frames = reversed([frame for frame, _ in traceback.walk_stack(top)])
        above = itertools.dropwhile(
            lambda frame: not frame.f_code.co_filename.startswith(f"{_PACKAGE}_handlers"), frames
        )
        lines += _format_app_frames(list(above))
    return lines


def _is_app_code(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_LIBRARIES)


def _format_app_frames(frames: list[FrameType]) -> list[str]:
    own = ((frame, frame.f_lineno) for frame in frames if _is_app_code(frame))
    return [line.rstrip() for line in traceback.StackSummary.extract(own).format()]
