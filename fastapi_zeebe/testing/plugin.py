"""`pytest -p fastapi_zeebe.testing.plugin` ends a run with the parts of each model that no test has reached."""

from pathlib import Path
from typing import Any

import pytest

from fastapi_zeebe.testing import coverage
from fastapi_zeebe.testing._diagrams import write_diagrams

_OUTPUT = "fastapi_zeebe_coverage"


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "write each BPMN model's diagram to DIR, with what no test has reached"
    parser.addoption("--process-coverage", metavar="DIR", type=Path, help=text)


def pytest_sessionfinish(session: pytest.Session) -> None:
    if (output := getattr(session.config, "workeroutput", None)) is not None:  # One of pytest-xdist's processes.
        output[_OUTPUT] = coverage._models
    elif folder := session.config.getoption("process_coverage"):
        write_diagrams(coverage._models.values(), session.config.invocation_params.dir / folder)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    coverage._merge(getattr(node, "workeroutput", {}).get(_OUTPUT, {}))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if report := coverage.report():
        terminalreporter.section("process coverage")
        terminalreporter.line(report)
        if folder := terminalreporter.config.getoption("process_coverage"):
            terminalreporter.line(f"The diagrams are in {folder}")
