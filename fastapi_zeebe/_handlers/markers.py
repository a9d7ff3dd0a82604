"""The markers that say, inside `Annotated`, where a parameter's value comes from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Variable:
    """A marker for the variable of exactly this name: `total: Annotated[Decimal, Variable("order-total")]`."""

    name: str


@dataclass(frozen=True)
class Variables:
    """A marker for several variables at once.

    `order: Annotated[Order, Variables()]` reads one variable for each field of the model, and
    `Annotated[dict, Variables()]` reads them all.
    """


@dataclass(frozen=True)
class TaskHeader:
    """A marker for a task header of the BPMN model: `currency: Annotated[str, TaskHeader("currency")]`."""

    name: str
