"""Finding the files of a deployment."""

import glob
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from fastapi_zeebe._model.errors import ConfigurationError

Resource: TypeAlias = str | os.PathLike[str] | Mapping[str, bytes | str]


def read_resources(resources: Iterable[Resource]) -> dict[str, bytes]:
    """The content of each file, by its name. If two files have one name, the second gets its folder's in front."""
    contents: dict[str, bytes] = {}
    paths: dict[Path, None] = {}
    for resource in resources:
        if isinstance(resource, Mapping):
            contents |= {name: text.encode() if isinstance(text, str) else text for name, text in resource.items()}
        else:
            paths |= dict.fromkeys(_matching(os.fspath(resource)))
    for path in paths:
        name = path.stem + path.suffix.lower()  # The engine recognises only lower-case suffixes.
        while name in contents:
            name = f"{path.parent.name}-{name}"
        try:
            contents[name] = path.read_bytes()
        except OSError as error:
            raise ConfigurationError(f"the model {str(path)!r} cannot be read: {error.strerror}") from None
    return contents


def _matching(pattern: str) -> list[Path]:
    # Try it as a path first, since a folder's name may contain a character such as `[`.
    names = [pattern] if os.path.isfile(pattern) else sorted(glob.glob(pattern, recursive=True))
    paths = [Path(name).absolute() for name in names if os.path.isfile(name)]
    if not paths:
        raise ConfigurationError(f"the deploy pattern {pattern!r} matches no file (looked from {os.getcwd()})")
    return paths
