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
from fastapi_zeebe._model.tracebacks import is_app_code


def load_app(target: str, folder: Path, *, factory: bool) -> FastAPI:
    """The FastAPI app that `module:attribute` names. Raises `ConfigurationError` with the reason in one line."""
    # What the app prints must not end up in a command's JSON.
    with redirect_stdout(sys.stderr):
        return fastapi_app_in(import_app(target, folder, factory=factory), target)


def import_app(target: str, folder: Path, *, factory: bool) -> Any:
    """The ASGI app that `module:attribute` names, with any middleware that wraps it."""
    check_target(target)
    module_name, _, attribute = target.partition(":")
    sys.path.insert(0, os.fspath(folder.absolute()))
    try:
        found: Any = reduce(_attribute, attribute.split("."), importlib.import_module(module_name))
        return found() if factory else found
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            hint = "run this from the app's folder, or give --app-dir"
            raise ConfigurationError(f"there is no module {module_name!r} in {folder.absolute()}: {hint}") from None
        raise ConfigurationError(f"{target} cannot be loaded: {_explain(error)}") from None


def check_target(target: str) -> None:
    module_name, _, attribute = target.partition(":")
    if not all(part.isidentifier() for part in attribute.split(".")) or not _is_module_name(module_name):
        raise ConfigurationError(f"{target!r} is not an app: write module:attribute, such as main:app")


def _is_module_name(name: str) -> bool:
    return all(name.split(".")) and not name.endswith(".py") and "/" not in name


def _attribute(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise ConfigurationError(f"there is no attribute {name!r}{suggestion(name, dir(owner))}")
    return getattr(owner, name)


def fastapi_app_in(found: Any, target: str) -> FastAPI:
    """The FastAPI app inside any ASGI middleware."""
    app, seen = found, set()
    while not isinstance(app, FastAPI) and hasattr(app, "app") and id(app) not in seen:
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
        text = "; ".join(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_app_code(frame.filename)]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return (text if isinstance(error, ConfigurationError) else f"{type(error).__name__}: {text}") + place
