"""What a test needs from outside the checkout: skipped with the reason when absent, required in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def need(present, reason):
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"required in CI: {reason}", pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def shared(path):
    """Other people's files, which are kept beside the checkout."""
    found = ROOT.parent / "shared" / path
    need(found.exists(), f"../shared/{path} is not there")
    return found


def program(name):
    found = shutil.which(name)
    need(found, f"{name} is not on PATH")
    return found
