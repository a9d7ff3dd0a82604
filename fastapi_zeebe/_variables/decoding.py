"""From the engine's values to typed ones: field names are respelt, then pydantic validates."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fastapi_zeebe._model.errors import InvalidVariables
from fastapi_zeebe._variables.respelling import Respeller
from fastapi_zeebe._variables.schemas import RECORDS, Shape

_MOST_PROBLEMS = 5


class Decoder:
    """Validates values of one type. Its errors hold declared names and pydantic's error types, and no data.

    One `for_results` reads what a handler returned, which may be an object, or a mapping in either spelling.

    Attributes:
        shape: The type's core schema, walked once for all who read it.
        record_types: The models and dataclasses in the type, at any depth.
    """

    def __init__(self, annotation: Any, *, camel: bool, for_results: bool = False) -> None:
        self.adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        self.adapter.rebuild(raise_errors=True)
        self._validate: Callable[[Any], Any] = self.adapter.validator.validate_python
        if for_results:
            self._validate = partial(self.adapter.validator.validate_python, from_attributes=True, by_name=True)
        self.shape = shape = Shape(self.adapter.core_schema, camel=camel)
        self.record_types: list[Any] = [each["cls"] for each in shape.nodes if each["type"] in ("model", "dataclass")]
        # By the name that pydantic looks for, the engine's name of each declared field at any depth.
        records = [each for each in shape.nodes if each["type"] in RECORDS]
        self._engine_names = {field.key: field.engine_name for record in records for field in shape.fields(record)}
        respeller = Respeller(shape, either_spelling=for_results)
        self._respell, self._chosen = respeller.respell, respeller.chosen

    def __call__(self, value: Any, name: str) -> Any:
        """`name` is what an error calls the value. It is empty where the value's fields are the variables."""
        try:
            return self._validate(value if self._respell is None else self._respell(value))
        except ValidationError as error:
            raise InvalidVariables(self._explain(error, name)) from None
        except RecursionError:
            raise InvalidVariables(f"variable {name!r} is nested too deeply") from None
        finally:
            if self._chosen:
                self._chosen.clear()

    def fields(self) -> dict[str, str] | None:
        """By engine name, Python's spelling of each top-level field. `None` if the type has no fields."""
        record = self.shape.unwrap(self.shape.root)
        return None if record is None else {each.engine_name: each.python_name for each in self.shape.fields(record)}

    def _explain(self, error: ValidationError, name: str) -> str:
        problems: dict[str, None] = {}
        for problem in error.errors(include_url=False, include_context=False, include_input=False):
            path = name
            for part in problem["loc"]:
                # Any other part is an index, a union's tag, a mapping's key or a surplus key, and those are data.
                known = self._engine_names.get(part) if isinstance(part, str) else None
                path += "[]" if isinstance(part, int) else f".{known or '*'}"
            subject = f"variable {path.lstrip('.')!r}" if path else "the whole"
            verdict = "is missing" if problem["type"] == "missing" else f"is not valid ({problem['type']})"
            problems[f"{subject} {verdict}"] = None
        return "; ".join(list(problems)[:_MOST_PROBLEMS])
