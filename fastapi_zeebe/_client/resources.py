"""Finding the files of a deployment."""

import glob
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from fastapi_zeebe._model.errors import ConfigurationError

Resource: TypeAlias = str | os.PathLike[str] | Mapping[str, bytes | str]


def read_resources(resources: Iterable[Resource]) -> dict[str, bytes]:
    """By the name that the engine keeps, which is the file's own unless two files share it."""
    contents: dict[str, bytes] = {}
    paths: dict[Path, None] = {}
    for resource in resources:
        if isinstance(resource, Mapping):
            contents |= {name: each.encode() if isinstance(each, str) else each for name, each in resource.items()}
        else:
            paths |= dict.fromkeys(_matching(os.fspath(resource)))
    for path in paths:
        name = path.stem + path.suffix.lower()  # The engine knows a model by its suffix, in lower case only.
        while name in contents:
            name = f"{path.parent.name}-{name}"
        try:
            contents[name] = path.read_bytes()
        except OSError as error:
            raise ConfigurationError(f"the model {str(path)!r} cannot be read: {error.strerror}") from None
    return contents


def _matching(pattern: str) -> list[Path]:
    # A real path comes first, since a folder's name may hold a character that patterns use.
    names = [pattern] if os.path.isfile(pattern) else sorted(glob.glob(pattern, recursive=True))
    paths = [Path(name).absolute() for name in names if os.path.isfile(name)]
    if not paths:
        raise ConfigurationError(f"the deploy pattern {pattern!r} matches no file (looked from {os.getcwd()})")
    return paths
