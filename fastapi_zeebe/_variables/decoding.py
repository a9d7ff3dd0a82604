"""From the engine's values to typed ones. Variables are JSON, and pydantic validates them as JSON."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from fastapi_zeebe._model.errors import ConfigurationError, InvalidVariables
from fastapi_zeebe._variables.respelling import Respeller
from fastapi_zeebe._variables.schemas import (
    RECORDS,
    Schema,
    Shape,
    build_from_copy,
    has_apps_function,
    map_children,
    members_of,
    named_fields,
    with_fields,
)
from fastapi_zeebe._variables.screening import Screen, screen_for
from fastapi_zeebe._variables.validation import json_rules_differ, validate_as_json

_MOST_PROBLEMS = 5
# For these kinds, pydantic cannot read the engine's names by itself, or the screen does not look inside.
_NEED_RESPELLING = ("tagged-union", "json", "named-tuple", "call")


class Decoder:
    """Validates values of one type. Its errors hold declared names and pydantic's error types, and no data.

    Args:
        camel: The engine has the names of fields in camel case.
        for_results: It reads what a handler returned, which may be an object, or a mapping in either spelling.

    Attributes:
        shape: The type's core schema.
        record_types: The models and dataclasses in the type, at any depth.
    """

    def __init__(self, annotation: Any, *, camel: bool, for_results: bool = False) -> None:
        self.adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        self.adapter.rebuild(raise_errors=True)
        self.shape = shape = Shape(self.adapter.core_schema, camel=camel)
        self.record_types: list[Any] = [node["cls"] for node in shape.nodes if node["type"] in ("model", "dataclass")]
        _refuse_old_models(shape)
        self._places = [place for node in shape.nodes if node["type"] in RECORDS for place in shape.fields(node)]
        self._respeller = Respeller(shape, for_results=for_results)
        self._by_name: Callable[[Any], Any]
        if for_results:
            self._by_name = partial(self.adapter.validator.validate_python, from_attributes=True, by_name=True)
        else:
            self._by_name = self._by_json_rules(self.adapter.validator)
        if self._respeller.changes_nothing:
            self._validate = self._by_name
        elif for_results or any(place.deeper for place in self._places) or any(map(self._sees_keys, shape.nodes)):
            self._validate = self._respell_and_validate
        else:
            self._validate = self._validate_by_alias

    def __call__(self, value: Any, name: str) -> Any:
        """The validated value. `name` is what an error calls it, and is empty if its fields are the variables.

        Raises:
            InvalidVariables: It is not valid, or has Python's spelling of a name.
        """
        try:
            return self._validate(value)
        except ValidationError as error:
            raise InvalidVariables(self._explain(error, name)) from None
        except RecursionError:
            raise InvalidVariables(f"variable {name!r} is nested too deeply") from None

    def fields(self) -> dict[str, str] | None:
        """Python's spelling of each top-level field, by the engine's. `None` if the type has no fields."""
        if (record := self.shape.unwrap(self.shape.root)) is None:
            return None
        return {place.engine_name: place.python_name for place in self.shape.fields(record)}

    def _by_json_rules(self, validator: Any) -> Callable[[Any], Any]:
        # Where the rules are the same, this saves writing the value out and parsing it again.
        differ = any(map(json_rules_differ, self.shape.nodes))
        validate: Callable[[Any], Any] = partial(validate_as_json, validator) if differ else validator.validate_python
        return validate

    def _respell_and_validate(self, value: Any) -> Any:
        return self._by_name(self._respeller.respell(value))

    def _validate_by_alias(self, value: Any) -> Any:
        """Let pydantic read the engine's names by itself, which takes half the time of respelling them in Python."""
        return self._respell_and_validate(value) if self._needs_respelling([value]) else self._by_alias(value)

    def _sees_keys(self, node: Schema) -> bool:
        """Whether something other than a field's own look-up reads the keys of a record's data."""
        is_apps_validator = node["type"] in ("function-before", "function-wrap") and has_apps_function(node)
        reads_data = is_apps_validator or node.get("custom_init") or node["type"] in _NEED_RESPELLING
        if node["type"] == "union":  # Each member screens all the data, so nested unions would multiply the work.
            reads_data = any(self.shape.holds(member, ("union",)) for member in members_of(node))
        return bool(reads_data) and self.shape.holds(node, (*RECORDS, "datetime"))

    @cached_property
    def _needs_respelling(self) -> Screen:
        return screen_for(self.shape)

    @cached_property
    def _by_alias(self) -> Callable[[Any], Any]:
        return self._by_json_rules(build_from_copy(SchemaValidator, self._with_aliases(self.shape.root)))

    def _with_aliases(self, schema: Schema) -> Schema:
        copy = map_children(schema, self._with_aliases)
        if "config" in schema:
            copy["config"] = {**schema["config"], "validate_by_alias": True}
        if schema["type"] not in RECORDS:
            return copy
        fields: dict[str, Schema] = {
            name: {**field, "validation_alias": field.get("validation_alias") or self.shape.engine_name(schema, name)}
            for name, field in named_fields(copy).items()
        }
        return with_fields(copy, fields)

    def _explain(self, error: ValidationError, name: str) -> str:
        engine_names = {key: place.engine_name for place in self._places for key in (place.engine_name, place.key)}
        problems: dict[str, None] = {}
        for problem in error.errors(include_url=False, include_context=False, include_input=False):
            path = name
            for part in problem["loc"]:
                # Any other part is a union's tag, a mapping's key or a surplus key, and those are data.
                path += "[]" if isinstance(part, int) else f".{engine_names.get(part, '*')}"
            subject = f"variable {path.lstrip('.')!r}" if path else "the whole"
            verdict = "is missing" if problem["type"] == "missing" else f"is not valid ({problem['type']})"
            problems[f"{subject} {verdict}"] = None
        return "; ".join(list(problems)[:_MOST_PROBLEMS])


def _refuse_old_models(shape: Shape) -> None:
    """Pydantic makes a schema for a model of its version 1, but that schema raises for every value."""
    for node in shape.nodes:
        owner = getattr(node["function"]["function"], "__self__", None) if node["type"] == "function-plain" else None
        if any(base.__module__ == "pydantic.v1.main" for base in getattr(owner, "__mro__", ())):
            raise ConfigurationError(
                f"{getattr(owner, '__name__', '')} is a pydantic.v1 model, which cannot be a variable: derive it "
                "from pydantic.BaseModel"
            )
