"""The commands that write files."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import typer

from fastapi_zeebe._app.inspection import extensions_in, plans_of
from fastapi_zeebe._contract.catalogue import catalogue
from fastapi_zeebe._contract.templates import ID_PREFIX, file_name, template_for
from fastapi_zeebe._model.errors import ConfigurationError


def write_templates(app: Any, folder: Path, *, force: bool, tools: Sequence[str] = ()) -> None:
    """Write an element template for each handler.

    `tools` are patterns of the job types that also get a template as an agent's tool.
    """
    if any(zeebe.settings.api != "camunda8" for zeebe in extensions_in(app)):
        raise ConfigurationError("element templates are written for Camunda 8 only: unset ZEEBE_API")
    entries = catalogue(plans_of(app))
    wanted = [(entry, False) for entry in entries]
    for pattern in tools:
        matching = [(entry, True) for entry in entries if fnmatchcase(entry.type, pattern) or entry.type == pattern]
        if not matching:
            raise ConfigurationError(f"--tool {pattern!r} matches no handler's job type")
        wanted += matching
    templates = {file_name(entry, as_tool=as_tool): template_for(entry, as_tool=as_tool) for entry, as_tool in wanted}
    files = {
        folder / name: json.dumps(content, indent=2, ensure_ascii=False) + "\n" for name, content in templates.items()
    }
    generated = {path for path in folder.glob("*.json") if f'"id": "{ID_PREFIX}'.encode() in path.read_bytes()}
    _write(files, protected=() if force else (path for path in files if path not in generated))
    for path in sorted(generated.difference(files)):
        or_tool = " or to no --tool" if path.name.endswith(".tool.json") else ""
        typer.echo(f"Note: {path} belongs to no handler of this app{or_tool}")
    if not files:
        typer.echo("The app has no handlers.")


def write_scaffold(paths: list[str], folder: Path, external: list[str], *, force: bool) -> None:
    from fastapi_zeebe._contract.models import read_models
    from fastapi_zeebe._contract.scaffold import scaffold

    made = scaffold(read_models(paths), folder, external)
    _write(made.files, protected=() if force else made.files)
    for note in made.notes:
        typer.echo(f"Note: {note}")


def _write(files: Mapping[Path, str], protected: Iterable[Path]) -> None:
    """Write all the files, or none if one of the `protected` paths exists."""
    if taken := [str(path) for path in protected if os.path.lexists(path)]:
        raise ConfigurationError(
            f"nothing was written, so as to keep {', '.join(taken)}: choose another --output, or replace with --force"
        )
    for path, text in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        except OSError as error:
            raise ConfigurationError(f"cannot write {path}: {error.strerror} ({error.filename})") from None
        typer.echo(f"Wrote {path}")
