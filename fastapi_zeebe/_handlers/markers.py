"""What a parameter can be annotated with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Variable:
    """`Annotated[T, Variable("name")]` receives the variable of exactly that name."""

    name: str


@dataclass(frozen=True)
class Variables:
    """`Annotated[Model, Variables()]` receives one variable for each field. With `dict`, it receives them all."""


@dataclass(frozen=True)
class TaskHeader:
    """`Annotated[T, TaskHeader("name")]` receives a task header of the model."""

    name: str
