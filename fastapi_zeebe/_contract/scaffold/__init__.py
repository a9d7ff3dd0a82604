"""Generates the source of handlers, and of tests for them, from models."""

import os
from dataclasses import dataclass
from pathlib import Path

from fastapi_zeebe._contract.models import Models
from fastapi_zeebe._contract.scaffold.handlers import handlers_source
from fastapi_zeebe._contract.scaffold.outline import Outline
from fastapi_zeebe._contract.scaffold.python import snake_case
from fastapi_zeebe._contract.scaffold.rehearsal import rehearse
from fastapi_zeebe._contract.scaffold.tests import tests_source


@dataclass(frozen=True)
class Scaffold:
    """The generated files, by path. `notes` say what was left out, and why."""

    files: dict[Path, str]
    notes: list[str]


def scaffold(models: Models, folder: Path, external: list[str]) -> Scaffold:
    """The files are named after the first model, and refer to the models from `folder`."""
    module = f"{snake_case(models.files[0].stem, 'process')}_jobs"
    if module.startswith("test_"):  # Pytest would collect it.
        module = f"process_{module}"
    outline = Outline(models, external)
    paths = [Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix() for path in models.files]
    rehearsal = rehearse(models, outline)
    files = {
        folder / f"{module}.py": handlers_source(outline, paths),
        folder / f"test_{module}.py": tests_source(module, outline, rehearsal, external),
    }
    refusal = [f"the harness tests are skipped, as the embedded engine refuses {rehearsal.refusal}"]
    return Scaffold(files, outline.notes + (refusal if rehearsal.refusal else []))
