"""Telling the app's own code from that of libraries, in a traceback."""

import os
import sysconfig
import traceback
from functools import cache
from pathlib import Path


def is_app_code(filename: str) -> bool:
    return not filename.startswith(_library_prefixes())


def place_of(error: BaseException) -> str | None:
    """The last place in the app's code that an exception passed through, such as `jobs.py:12 in charge`.

    If it passed through none, the place where it was raised. If it was never raised, `None`.
    """
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    if not frames:
        return None
    code, line = next((frame for frame in reversed(frames) if is_app_code(frame[0].co_filename)), frames[-1])
    return f"{Path(code.co_filename).name}:{line} in {code.co_name}"


@cache
def _library_prefixes() -> tuple[str, ...]:
    # Code that a library generates has a name in angle brackets.
    return f"{Path(__file__).parents[1]}{os.sep}", "<", sysconfig.get_path("purelib"), sysconfig.get_path("stdlib")
