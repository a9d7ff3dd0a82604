"""The objects by which a dump tells the encoder what pydantic's plain dicts and lists cannot."""

import secrets
from typing import Any, Self

_TAG = f"\N{SECTION SIGN}{secrets.token_hex(8)}"


class Refusal(Exception):
    """Why a value cannot be sent. A dump may hold one in the value's place.

    `path` leads to the value from the inside out, and grows as the exception leaves each container.
    """

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path: list[str | int] = []


class Sealed:
    """A value that pydantic is to pass on untouched.

    Where it has no schema, pydantic guesses: it spells a model's fields as Python does, and reads a file as a list.
    """

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


class FieldName(str):
    """A key as a wrap serialiser expects it, which remembers the engine's name of its field."""

    engine_name: str

    def __new__(cls, key: str, engine_name: str = "") -> Self:
        name = super().__new__(cls, key)
        name.engine_name = engine_name
        return name


class JsonText(str):
    """A value's text as a wrap serialiser expects it, which remembers the value in case it is passed on."""

    value: Any

    def __new__(cls, text: str, value: Any = None) -> Self:
        json_text = super().__new__(cls, text)
        json_text.value = value
        return json_text


# Pydantic copies an alias into a plain string, so a `FieldName` goes through it as a tag that no data can have.
tagged_names: dict[str, FieldName] = {}
# The names that the app's types declare. An error may show these, since they are not data.
declared_names: set[str] = set()


def tag_for(key: str, engine_name: str) -> str:
    """An alias that `tagged_names` turns back into a `FieldName`."""
    tag = f"{_TAG}{key}{_TAG}{engine_name}"
    tagged_names[tag] = FieldName(key, engine_name)
    return tag
