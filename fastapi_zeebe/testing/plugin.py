"""`pytest -p fastapi_zeebe.testing.plugin` ends a run with the parts of each model that no test has reached."""

from typing import Any

import pytest

from fastapi_zeebe.testing import coverage

_OUTPUT = "fastapi_zeebe_coverage"


def pytest_sessionfinish(session: pytest.Session) -> None:
    if (output := getattr(session.config, "workeroutput", None)) is not None:  # One of pytest-xdist's processes.
        output[_OUTPUT] = coverage._models


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    coverage._merge(getattr(node, "workeroutput", {}).get(_OUTPUT, {}))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if report := coverage.report():
        terminalreporter.section("process coverage")
        terminalreporter.line(report)
