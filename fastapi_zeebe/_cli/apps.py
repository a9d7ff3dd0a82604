"""Importing the app that a command names."""

import importlib
import os
import sys
import traceback
from contextlib import redirect_stdout
from functools import reduce
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from pydantic import ValidationError

from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.options import suggestion


def load_app(target: str, folder: Path, *, factory: bool) -> FastAPI:
    module_name, _, attribute = target.partition(":")
    if not all(part.isidentifier() for part in attribute.split(".")) or not _is_module_name(module_name):
        raise ConfigurationError(f"{target!r} is not an app: write module:attribute, such as main:app")
    sys.path.insert(0, os.fspath(folder.absolute()))
    try:
        # What the app prints must not end up in our JSON.
        with redirect_stdout(sys.stderr):
            found: Any = reduce(_attribute, attribute.split("."), importlib.import_module(module_name))
            found = found() if factory else found
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            hint = "run this from the app's folder, or give --app-dir"
            raise ConfigurationError(f"there is no module {module_name!r} in {folder.absolute()}: {hint}") from None
        raise ConfigurationError(f"{target} cannot be loaded: {_explain(error)}") from None
    return _unwrapped(found, target)


def _is_module_name(name: str) -> bool:
    return all(name.split(".")) and not name.endswith(".py") and "/" not in name


def _attribute(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise ConfigurationError(f"there is no attribute {name!r}{suggestion(name, dir(owner))}")
    return getattr(owner, name)


def _unwrapped(found: Any, target: str) -> FastAPI:
    app, seen = found, set()
    while not isinstance(app, FastAPI) and hasattr(app, "app") and id(app) not in seen:  # ASGI middleware.
        seen.add(id(app))
        app = app.app
    if isinstance(app, FastAPI):
        return app
    hint = ": if it makes one, add --factory" if type(found).__name__ == "function" else ""
    raise ConfigurationError(f"{target} is a {type(found).__name__}, and not a FastAPI app{hint}")


def _explain(error: BaseException) -> str:
    """What went wrong, and the last line of the app's own code that led to it."""
    text = str(error)
    if isinstance(error, ValidationError):  # Its text quotes the input, which for settings holds secrets.
        text = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    libraries = (sys.prefix + os.sep + "lib", os.path.dirname(os.__file__), os.fspath(Path(__file__).parents[1]), "<")
    frames = [each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(libraries)]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return (text if isinstance(error, ConfigurationError) else f"{type(error).__name__}: {text}") + place
