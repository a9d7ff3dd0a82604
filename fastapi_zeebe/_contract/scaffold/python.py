"""Helpers for writing Python source. They escape a model's text, so that it never becomes code."""

import builtins
import keyword
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from fastapi_zeebe._contract.spelling import words_of

WIDTH = 88
_LONGEST_NAME = 40


class Names:
    """A pool of identifiers. It gives out each once, and none that is a keyword or in `taken`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*keyword.kwlist, "l", *taken}
        self._numbers: dict[str, int] = {}

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            number = self._numbers[wanted] = self._numbers.get(wanted, 0) + 1
            name = f"{wanted}_" if number == 1 and wanted.islower() else f"{wanted}{number}"
        self._taken.add(name)
        return name


def module_names(*imported: str) -> Names:
    return Names([*dir(builtins), *imported])


def snake_case(text: str, fallback: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = "_".join(words_of(plain))[:_LONGEST_NAME].rstrip("_")
    return name if name[:1].isalpha() else f"{fallback}_{name}".rstrip("_")


def literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if not isinstance(value, str):
        return repr(value)
    quote = "'" if value.count('"') > value.count("'") else '"'
    return quote + _escaped(value).replace(quote, f"\\{quote}") + quote


def bracketed(opening: str, items: Sequence[str], closing: str, indent: str = "") -> list[str]:
    """On one line if it fits, and else with a line for each item."""
    line = f"{indent}{opening}{', '.join(items)}{closing}"
    if len(line) <= WIDTH or not items:
        return [line]
    return [indent + opening, *(f"{indent}    {item}," for item in items), indent + closing]


def mapping(target: str, values: dict[str, Any], indent: str) -> list[str]:
    return bracketed(
        f"{target} = {{", [f"{literal(key)}: {literal(value)}" for key, value in values.items()], "}", indent
    )


def docstring(paragraphs: Iterable[str], indent: str = "") -> list[str]:
    # Wrapped first, so that no line ends in the middle of an escape.
    wrapped = [
        textwrap.wrap(" ".join(paragraph.split()), WIDTH - len(indent) - 6)
        for paragraph in paragraphs
        if paragraph.strip()
    ]
    lines = [_escaped(line).replace('""', '\\"\\"') for block in wrapped for line in ("", *block)][1:]
    if len(lines) == 1 and not lines[0].endswith('"'):
        return [f'{indent}"""{_spaced(lines[0])}"""']
    return [f'{indent}"""{_spaced(lines[0])}', *(indent + line if line else "" for line in lines[1:]), f'{indent}"""']


def _spaced(first_line: str) -> str:
    return f" {first_line}" if first_line.startswith('"') else first_line


def _escaped(text: str) -> str:
    return "".join(char if char.isprintable() and char != "\\" else repr(char)[1:-1] for char in text)
