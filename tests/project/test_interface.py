import inspect
import json
import os
import re
import subprocess
import sys

import pytest

import fastapi_zeebe
from fastapi_zeebe import ZeebeClient, ZeebeSettings
from tests.support.needs import ROOT, program

TYPICAL_USE = ROOT / "tests" / "project" / "typical_use.py"


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_public_names_are_those_of_the_reference():
    public = {name for name in vars(fastapi_zeebe) if not name.startswith("_")} - {"ai", "cli", "sql", "testing"}
    documented = set(re.findall(r"::: fastapi_zeebe\.(\w+)", (ROOT / "docs/reference/api.md").read_text()))
    assert public <= set(fastapi_zeebe.__all__) == documented - {"ai", "sql", "testing"} | {"ZeebeSettings"}


def test_every_setting_is_in_the_manual():
    page = (ROOT / "docs/reference/settings.md").read_text()
    assert [name for name in ZeebeSettings.model_fields if f"`{name}`" not in page] == []


def test_every_call_of_the_client_has_a_blocking_form():
    calls = {name for name, member in inspect.getmembers(ZeebeClient) if callable(member) and not name.startswith("_")}
    assert calls <= {name for name in dir(ZeebeClient().sync) if not name.startswith("_")}


def test_importing_and_constructing_load_nothing_optional_and_start_nothing():
    script = (
        "import sys, threading; from fastapi_zeebe import Zeebe; Zeebe(rest_address='embedded');"
        "print(threading.active_count(), *sys.modules)"
    )
    threads, *modules = python("-c", script).split()
    optional = {f"fastapi_zeebe.{name}" for name in ("_embedded", "_contract", "sql", "testing")}
    optional |= {
        "jsonschema",
        "pydantic_ai",
        "lark",
        "limits",
        "opentelemetry.sdk",
        "redis",
        "spellchecker",
        "sqlalchemy",
        "typer",
    }
    assert (threads, optional & set(modules)) == ("1", set())


@pytest.mark.once
@pytest.mark.timeout(300)
def test_typical_code_passes_strict_mypy(tmp_path):
    python(
        "-m",
        "mypy",
        "--strict",
        "--config-file=",
        "--follow-imports=silent",
        f"--cache-dir={tmp_path}",
        TYPICAL_USE,
        cwd=ROOT,
    )


@pytest.mark.once
@pytest.mark.timeout(300)
def test_typical_code_passes_strict_pyright(tmp_path):
    program("node")
    (tmp_path / "app.py").write_text(TYPICAL_USE.read_text())
    config = {"typeCheckingMode": "strict", "reportUnnecessaryTypeIgnoreComment": True, "extraPaths": [str(ROOT)]}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(config))
    python(
        "-m",
        "pyright",
        "--pythonpath",
        sys.executable,
        cwd=tmp_path,
        env=os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"},
    )
