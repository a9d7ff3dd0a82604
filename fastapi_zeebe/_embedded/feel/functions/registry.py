"""The registry of built-in functions and their signatures.

A signature reads `sublist(list: list, start position/start: int, length?: int)`:

- `a/b` are two names of one parameter, and `?` makes it optional;
- a type is a kind of value, `any`, or several with `|`; a last one that ends in `...` takes the remaining arguments;
- a `number` arrives as a `Decimal`, an `int` with its fraction cut off, `numbers` as a list of `Decimal`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi_zeebe._embedded.feel.errors import Failure
from fastapi_zeebe._embedded.feel.run import Run
from fastapi_zeebe._embedded.feel.values import POINT_KINDS, kind, to_decimal

_Body = TypeVar("_Body", bound=Callable[..., Any])
_Arrange = Callable[[list[Any]], list[Any]]

_KINDS = {
    "int": {"number"},
    "numbers": {"list"},
    "moment": {"date and time", "local date and time"},
    "day": {"date", "date and time", "local date and time"},
    "point": POINT_KINDS,
}


def _decimals(items: list[Any]) -> list[Any]:
    for item in items:
        if kind(item) != "number":
            raise Failure(f"expected number but found {kind(item)}")
    return [to_decimal(item) for item in items]


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"number": to_decimal, "int": int, "numbers": _decimals}


@dataclass(frozen=True, slots=True)
class _Parameter:
    """One parameter of a signature."""

    names: list[str]
    optional: bool
    variadic: bool
    kinds: frozenset[str] | None
    convert: Callable[[Any], Any] | None

    @classmethod
    def read(cls, text: str) -> "_Parameter":
        names, declared = text.split(": ")
        types = declared.removesuffix("...")
        kinds = None if types == "any" else frozenset(k for name in types.split("|") for k in _KINDS.get(name, [name]))
        convert = _CONVERSIONS.get(types)
        return cls(names.rstrip("?").split("/"), names.endswith("?"), types != declared, kinds, convert)


@dataclass(frozen=True, slots=True)
class _Overload:
    """One signature of a built-in function, with its implementation."""

    parameters: list[_Parameter]
    body: Callable[..., Any]
    reads_clock: bool

    def by_position(self, count: int) -> _Arrange | None:
        last = len(self.parameters) - 1
        if self.parameters and self.parameters[last].variadic and count > last:
            # `sum([1, 2])` is `sum(1, 2)`, but `append([], [1, 2])` appends one list.
            return lambda values: values if count == 1 and type(values[0]) is list else [*values[:last], values[last:]]
        return list if self._required <= count <= len(self.parameters) else None

    def by_name(self, labels: tuple[str, ...]) -> _Arrange | None:
        places = {name: place for place, parameter in enumerate(self.parameters) for name in parameter.names}
        if not places.keys() >= set(labels):
            return None
        sources = {places[label]: index for index, label in enumerate(labels)}
        count = max(self._required, max(sources) + 1)
        return lambda values: [values[sources[place]] if place in sources else None for place in range(count)]

    @property
    def _required(self) -> int:
        return sum(not parameter.optional for parameter in self.parameters)

    def accepts(self, arguments: list[Any]) -> bool:
        for place, argument in enumerate(arguments):
            kinds = self.parameters[place].kinds
            if kinds is not None and kind(argument) not in kinds:
                return False
        return True

    def call(self, run: Run, arguments: list[Any]) -> Any:
        try:
            converted = list(arguments)
            for place, value in enumerate(arguments):
                if convert := self.parameters[place].convert:
                    converted[place] = convert(value)
            result = self.body(run.now) if self.reads_clock else self.body(*converted)
        except (ArithmeticError, ValueError):  # Python's own text would quote the value.
            raise Failure("An argument is malformed or out of range") from None
        for argument in arguments:
            if result is argument:
                run.spend()
                return result
        return run.spend_on(result)


BUILT_INS: dict[str, list[_Overload]] = {}


def built_in(*signatures: str, reads_clock: bool = False) -> Callable[[_Body], _Body]:
    """Declare a function. It raises `Failure`, `ValueError` or `ArithmeticError` where its result is null."""

    def register(body: _Body) -> _Body:
        for signature in signatures:
            names, parameters = signature.removesuffix(")").split("(")
            overload = _Overload([_Parameter.read(text) for text in parameters.split(", ") if text], body, reads_clock)
            for name in names.split("/"):
                BUILT_INS.setdefault(name, []).append(overload)
        return body

    return register


def overloads_for(name: str, labels: tuple[str, ...] | None, count: int) -> Callable[[Run, list[Any]], Any] | None:
    """The built-in function for a call with these labels or this many arguments, or None if there is none."""
    candidates = [
        (overload, arrange)
        for overload in BUILT_INS.get(name, ())
        if (arrange := overload.by_position(count) if labels is None else overload.by_name(labels))
    ]

    def call(run: Run, values: list[Any]) -> Any:
        for overload, arrange in candidates:
            if overload.accepts(arguments := arrange(values)):
                return overload.call(run, arguments)
        raise Failure(f"Illegal arguments: {', '.join(map(kind, values))}")

    return call if candidates else None
