"""Handlers and elements for tests of misspelt variables."""

from typing import Any

from tests.contract.support import found
from tests.support import bpmn as b

FIRST, THEN = b.service_task("first"), b.service_task("then")


def reads(*names):
    """A handler that reads variables of exactly these names."""

    def handler() -> None: ...

    return handler, {"fetch_variables": names}


def sets(name):
    def handler() -> Any: ...

    return handler, {"result": name}


def by_parameter(order_id: str = "") -> None: ...


def decide(condition):
    return b.exclusive("gate", b.when(condition, b.task("yes")), b.otherwise())


def misspelt(*arguments, **options):
    results = found(*arguments, external=["other"], **options)
    assert {kind for kind, *_ in results} <= {"misspelt-variable"}
    return [tuple(rest) for _, *rest in results]
