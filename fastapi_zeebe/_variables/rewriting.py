"""A copy of a type's core schema that dumps a value under the engine's names.

The copy is run in pydantic's Python mode, so that decimals, dates and bytes keep their types for the encoder. The
app's serialisers are called as in JSON mode, since that is the form that they were asked for.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic_core import (
    PydanticSerializationError,
    PydanticSerializationUnexpectedValue,
    SchemaSerializer,
    SchemaValidator,
)

from fastapi_zeebe._variables.kinds import SECRETS, is_record, is_safe_to_iterate, scalar
from fastapi_zeebe._variables.markers import FieldName, Refusal, Sealed, declared_names, tag_for
from fastapi_zeebe._variables.schemas import (
    RECORDS,
    Schema,
    Shape,
    has_apps_function,
    map_children,
    named_fields,
    with_fields,
)

_Handler = Callable[..., Any]

_CLASSES = ("model", "dataclass")
# Pydantic has no serialiser for these, and would guess from the value.
_UNTYPED = ("any", "function-plain", "is-instance", "is-subclass", "callable", "call")
_MAPPINGS = ("dict", "frozendict", "ordered-dict", "counter")
_COLLECTIONS = ("list", "deque", "set", "frozenset", "generator")
_SINGLE_VALUES = ("bool", "int", "float", "decimal", "str", "bytes", "date", "datetime", "time", "timedelta", "uuid")
_NOTHING_TO_GUESS = frozenset({str, int, float, bool, type(None)})
_OTHER_TYPE = "the value is not of the declared type"
_IN_EVERY_MODE = {"json": "always", "json-unless-none": "unless-none"}
# By kind of value, the settings with which a model chooses a JSON form of its own for it.
_FORM_SETTINGS = {
    "bytes": ("ser_json_bytes",),
    "timedelta": ("ser_json_timedelta", "ser_json_temporal"),
    "datetime": ("ser_json_temporal",),
    "date": ("ser_json_temporal",),
    "time": ("ser_json_temporal",),
}


class NeedsCare(Exception):
    """The type has something that only the careful copy handles."""


class Rewriter:
    """Makes one of two copies of a schema.

    The quick copy is for a value that matches its type exactly. The careful copy also takes subclasses, expired rows
    and values that were never validated, at the cost of a Python call for each field.

    Args:
        as_json: Turns part of a dump into what a wrap serialiser expects of its handler.
    """

    def __init__(self, shape: Shape, as_json: Callable[[Any], Any], *, careful: bool) -> None:
        self._shape = shape
        self._as_json = as_json
        self._careful = careful

    def rewrite(self, schema: Schema, config: Schema) -> Schema:
        """`config` is that of the nearest model around the schema."""
        try:
            return self._rewrite(schema, schema.get("config", config))
        except NeedsCare:
            if not self._can_be_careful_alone(schema):
                raise
            return Rewriter(self._shape, self._as_json, careful=True).rewrite(schema, config)

    def _can_be_careful_alone(self, schema: Schema) -> bool:
        """Whether the quick copy may have a careful part for this class, so that the rest of the type stays quick.

        A reference would lead back into the quick copy, and an iterator would be empty for a second try.
        """
        has_references = self._shape.root["type"] == "definitions"
        may_hold_iterator = self._shape.holds(schema, (*_UNTYPED, "generator"))
        return schema["type"] in _CLASSES and not has_references and not may_hold_iterator

    def _rewrite(self, schema: Schema, config: Schema) -> Schema:
        bare = {key: value for key, value in schema.items() if key not in ("ref", "serialization")}
        if serializer := schema.get("serialization"):
            copy = self._with_serializer(bare, serializer, config)
        else:
            copy = self._by_kind(bare, config)
        if schema["type"] in _CLASSES:
            copy = self._class(schema, copy)
        if "ref" not in schema:
            return copy
        # A reference cannot be the target of another.
        return {**(_around(_seal_result, copy) if copy["type"] == "definition-ref" else copy), "ref": schema["ref"]}

    def _by_kind(self, schema: Schema, config: Schema) -> Schema:
        kind = schema["type"]
        if kind in _UNTYPED:
            return _instead(_sealed)
        if kind in RECORDS:
            return self._record(schema, config)
        if kind == "union":
            return map_children(schema, partial(self._member, config=config))
        if kind == "json-or-python":
            return self.rewrite(schema["json_schema"], config)
        if settings := _own_form(schema, config):
            return _around(partial(_in_own_form, SchemaSerializer(schema, settings)), schema)  # type: ignore[arg-type]
        if kind in _MAPPINGS:
            schema = {"keys_schema": {"type": "any"}, "values_schema": {"type": "any"}, **schema}
        elif kind in _COLLECTIONS:
            schema = {"items_schema": {"type": "any"}, **schema}
        elif kind == "json":
            schema = {"schema": {"type": "any"}, **schema}
        elif kind == "model":
            schema = {**schema, "config": {**config, "polymorphic_serialization": False}}  # `_whole` sees to that.
        has_items = kind in (*_MAPPINGS, *_COLLECTIONS, "tuple", "named-tuple-field") or schema.get("root_model")
        copy = map_children(schema, partial(self._guarded if has_items else self.rewrite, config=config))
        if kind == "dict" and schema["keys_schema"] == {"type": "str"} and not self._careful:
            return copy | {"keys_schema": _instead(_text_key)}
        if kind in _MAPPINGS:  # Sealed, so that the encoder checks the keys.
            return _around(_seal_result, copy)
        if kind in ("set", "frozenset"):  # The dumps of models cannot be hashed.
            return _around(_set_as_list, {"type": "list", "items_schema": copy["items_schema"]})
        if kind == "generator":  # It can be read only once, so there is no second try.
            self._require_care()
            return _around(_each_item, copy["items_schema"])
        return copy

    def _record(self, record: Schema, config: Schema) -> Schema:
        fields = dict(named_fields(record))
        computed = {field["property_name"]: field for field in record.get("computed_fields") or ()}
        spellings = self._spellings(record)
        uses = Counter(spelling for pair in spellings.values() for spelling in set(pair))
        for name, (key, engine_name) in spellings.items():
            declared_names.add(engine_name)
            alias = tag_for(key, engine_name) if self._careful else engine_name
            field = computed.get(name) or fields[name]
            schema = self._field(record, field["return_schema" if name in computed else "schema"], config)
            if clash := next((spelling for spelling in (key, engine_name) if uses[spelling] > 1), None):
                schema = _refusing(f"two fields have the name or alias {clash!r}: give each an alias of its own")
            if name in computed:
                computed[name] = {**field, "alias": alias, "return_schema": schema}
            else:
                fields[name] = {**field, "serialization_alias": alias, "schema": schema}
        copy = with_fields(record, fields) | {"computed_fields": list(computed.values())}
        if _allows_extras(record, config):
            if record["type"] != "model-fields":
                self._require_care()  # An extra key may be the engine's name of a field. `_class` checks a model's.
            copy["extras_schema"] = self._guarded(record.get("extras_schema", {"type": "any"}), config)
        return copy

    def _field(self, record: Schema, schema: Schema, config: Schema) -> Schema:
        if not self._careful or record["type"] == "typed-dict":  # A union tells those apart by their fields' types.
            return self._guarded(schema, config)
        inner = schema
        while inner["type"] in ("default", "nullable") and "serialization" not in inner:
            inner = inner["schema"]
        # Pydantic would return such a value as it is, so a guard would only cost time.
        is_bare = inner["type"] in _SINGLE_VALUES and "serialization" not in inner and not _own_form(inner, config)
        return _instead(_sealed) if is_bare and "ref" not in inner else self._guarded(schema, config)

    def _class(self, schema: Schema, copy: Schema) -> Schema:
        is_polymorphic = bool(schema.get("config", {}).get("polymorphic_serialization"))
        if is_polymorphic or "serialization" in schema:
            self._require_care()
        if not self._careful:
            return self._checking_extras(schema, copy) if schema["type"] == "model" else copy
        # A plain serialiser reads the attributes that it wants by itself.
        is_by_fields = schema["type"] == "model" and schema.get("serialization", {}).get("type") != "function-plain"
        record = self._shape.unwrap(schema) if is_by_fields and not schema.get("root_model") else None
        spellings = self._spellings(record) if record else {}
        sent = {name: spellings[name][1] for name in (named_fields(record) if record else ()) if name in spellings}
        return _around(partial(_whole, schema["cls"], sent, is_polymorphic), copy)

    def _checking_extras(self, model: Schema, copy: Schema) -> Schema:
        record = None if model.get("root_model") else self._shape.unwrap(model)
        if record is None or not _allows_extras(record, model.get("config", {})):
            return copy
        taken = {engine_name for _, engine_name in self._spellings(record).values()}

        def has_usable_extras(value: Any) -> bool:
            keys = getattr(value, "__pydantic_extra__", None) or ()
            return taken.isdisjoint(keys) and all(map(_text_key, keys))

        return _around(partial(_only_if, has_usable_extras), copy)

    def _spellings(self, record: Schema) -> dict[str, tuple[str, str]]:
        """For each field that is sent, its key in pydantic's own dump and its name in the engine."""
        fields = named_fields(record).items()
        aliases = {name: field.get("serialization_alias") for name, field in fields if _is_sent(field)}
        aliases |= {field["property_name"]: field.get("alias") for field in record.get("computed_fields") or ()}
        return {
            name: (alias or name, alias or self._shape.engine_name(record, name)) for name, alias in aliases.items()
        }

    def _with_serializer(self, schema: Schema, serializer: Schema, config: Schema) -> Schema:
        kind = serializer["type"]
        if kind.startswith("include-exclude"):
            return {**self._by_kind(schema, config), "serialization": serializer}
        if kind not in ("function-plain", "function-wrap", "to-string", "format"):
            return self.rewrite(serializer, config)  # It names another type to dump the value as.
        copy = dict(serializer)
        when_used = copy.get("when_used", "always" if "function" in copy else "json-unless-none")
        copy["when_used"] = _IN_EVERY_MODE.get(when_used, when_used)
        if "function" not in copy:
            return {"type": "any", "serialization": copy}
        is_apps = has_apps_function(serializer)
        if kind == "function-wrap":
            inner = serializer.get("schema", schema)
            if schema["type"] in _CLASSES and inner is schema:
                copy["schema"] = self._by_kind(schema, config)
            else:
                copy["schema"] = self._guarded(inner, config)
            if is_apps and self._shape.holds(inner, RECORDS):
                self._require_care()  # It must see the fields under the names that it knows.
        returns = copy.pop("return_schema", None)
        is_typed = bool(is_apps and returns and (kind == "function-plain" or self._shape.holds(returns, RECORDS)))
        if is_typed:
            copy["return_schema"] = self._guarded(returns, config)
        copy["function"] = _AsInJsonMode(
            serializer,
            as_json=self._as_json if is_apps and kind == "function-wrap" else None,
            of_record=schema["type"] in _CLASSES,
            seals=not is_typed,
            is_last_try=self._careful,
        )
        return {"type": "any", "serialization": copy}

    def _guarded(self, schema: Schema, config: Schema) -> Schema:
        """The copy for a field or an item, which in the careful copy may hold a value of another type."""
        copy = self.rewrite(schema, config)
        return _around(_guard, copy) if self._careful and schema["type"] != "named-tuple-field" else copy

    def _member(self, schema: Schema, config: Schema) -> Schema:
        """Pydantic gives any value to the first member that has a serialiser, so `str` would take a model too."""
        copy = self.rewrite(schema, config)
        if copy["type"] not in ("any", "definition-ref") or self._shape.holds(schema, RECORDS):
            return copy
        declared = self._shape.definitions[schema["schema_ref"]] if "schema_ref" in schema else schema
        if declared["type"] in _SINGLE_VALUES:  # Not behind a validator, which may have changed the value's type.
            validator = SchemaValidator({"type": declared["type"], "strict": True})
            return _around(partial(_only_if, validator.isinstance_python), copy)
        return _around(partial(_only_if, lambda value: not is_record(value)), copy)

    def _require_care(self) -> None:
        if not self._careful:
            raise NeedsCare


class _JsonModeInfo:
    """Pydantic's `SerializationInfo`, as it would be in JSON mode."""

    mode = "json"

    def __init__(self, info: Any) -> None:
        self._info = info

    def mode_is_json(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._info, name)


class _AsInJsonMode:
    """A serialiser's function, called with the arguments that it would get in JSON mode."""

    def __init__(
        self,
        serializer: Schema,
        *,
        as_json: Callable[[Any], Any] | None,
        of_record: bool,
        seals: bool,
        is_last_try: bool,
    ) -> None:
        self.__name__ = "serializer"  # Pydantic asks for one.
        self._function = serializer["function"]
        self._value_at = 1 if serializer.get("is_field_serializer") else 0
        self._takes_info = serializer.get("info_arg")
        self._as_json = as_json
        self._of_record = of_record
        self._seals = seals
        self._is_last_try = is_last_try

    def __call__(self, *given: Any) -> Any:
        arguments, value = list(given), given[self._value_at]
        if not self._is_last_try and hasattr(type(value), "__next__"):  # It would be empty for the careful copy.
            raise PydanticSerializationUnexpectedValue(_OTHER_TYPE)
        field_names: dict[str, FieldName] = {}
        if self._takes_info:
            arguments[-1] = _JsonModeInfo(given[-1])
        if as_json := self._as_json:

            def handler(*handled: Any, **options: Any) -> Any:
                dump = as_json(given[self._value_at + 1](*handled, **options))
                if self._of_record and type(dump) is dict:
                    field_names.update({key: key for key in dump if type(key) is FieldName})
                return dump

            arguments[self._value_at + 1] = handler
        result = self._function(*arguments)
        if field_names and type(result) is dict:  # It may have taken a field out and put it back.
            result = {field_names.get(key, key): item for key, item in result.items()}
        if type(result) is str and isinstance(value, SECRETS) and result == str(value):
            result = value  # The encoder refuses the secret, where it would send the mask.
        return Sealed(result) if self._seals else result


def _instead(function: Callable[[Any], Any]) -> Schema:
    return {"type": "any", "serialization": {"type": "function-plain", "function": function}}


def _around(function: Callable[[Any, _Handler], Any], schema: Schema) -> Schema:
    return {"type": "any", "serialization": {"type": "function-wrap", "function": function, "schema": schema}}


def _refusing(reason: str) -> Schema:
    return _instead(lambda _: Refusal(reason))


def _is_sent(field: Schema) -> bool:
    return not field.get("serialization_exclude") and not field.get("init_only")


def _allows_extras(record: Schema, config: Schema) -> bool:
    return bool((record.get("extra_behavior") or config.get("extra_fields_behavior")) == "allow")


def _own_form(schema: Schema, config: Schema) -> dict[str, Any]:
    return {name: config[name] for name in _FORM_SETTINGS.get(schema["type"], ()) if name in config}


def _sealed(value: Any) -> Any:
    return value if type(value) in _NOTHING_TO_GUESS else Sealed(value)


def _seal_result(value: Any, handler: _Handler) -> Sealed:
    return Sealed(handler(value))


def _text_key(key: Any) -> str:
    if type(key) is not str or not (key.isascii() or key.isprintable()):
        raise PydanticSerializationUnexpectedValue(_OTHER_TYPE)
    return key


def _set_as_list(value: Any, handler: _Handler) -> Sealed:
    return Sealed(handler(list(value) if isinstance(value, set | frozenset) else value))


def _each_item(value: Any, handler: _Handler) -> Sealed:
    if not is_safe_to_iterate(value):
        raise PydanticSerializationUnexpectedValue(_OTHER_TYPE)
    return Sealed(map(handler, value))


def _only_if(accepts: Callable[[Any], bool], value: Any, handler: _Handler) -> Sealed:
    if not accepts(value):
        raise PydanticSerializationUnexpectedValue(_OTHER_TYPE)
    return Sealed(handler(value))


def _in_own_form(serializer: SchemaSerializer, value: Any, handler: _Handler) -> Any:
    try:
        scalar(value)  # Pydantic would write a look-alike without a word.
    except Refusal as refusal:
        return refusal
    return serializer.to_python(handler(value), mode="json")


def _guard(value: Any, handler: _Handler) -> Any:
    """Within a union, a mismatch is another exception, which passes through so that the next member is tried."""
    try:
        return Sealed(handler(value))
    except PydanticSerializationError as error:
        if error.__cause__ is None:  # It does not match its type, so the encoder goes by its class.
            return Sealed(value)
        return Refusal(f"its serialiser raised {type(error.__cause__).__name__}")


def _whole(cls: type, sent: dict[str, str], is_polymorphic: bool, value: Any, handler: _Handler) -> Sealed:
    """Pydantic silently leaves out a field that has no value, as every column of an SQLModel row after a commit."""
    if not isinstance(value, cls):
        raise PydanticSerializationUnexpectedValue(_OTHER_TYPE)
    if is_polymorphic and type(value) is not cls:
        return Sealed(value)
    if not sent or sent.keys() <= vars(value).keys():
        return Sealed(handler(value))
    for name, engine_name in sent.items():
        if name not in vars(value):
            with suppress(Exception):  # It is refused just below.
                getattr(value, name)  # This makes a row load its columns.
        if name not in vars(value):
            return Sealed({engine_name: Refusal("it has no value: refresh a database row after its commit")})
    return Sealed(handler(value))
