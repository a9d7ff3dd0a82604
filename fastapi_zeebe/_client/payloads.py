"""From a name or a handle, and what is sent with it, to encoded variables. The client and the outbox share this."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from typing_extensions import is_typeddict

from fastapi_zeebe._model.errors import InvalidVariables
from fastapi_zeebe._model.handles import DecisionHandle, Handle, MessageHandle, ProcessHandle
from fastapi_zeebe._variables.decoding import Decoder
from fastapi_zeebe._variables.dumping import dumper_of
from fastapi_zeebe._variables.encoding import Encoder

_KINDS: dict[type, str] = {ProcessHandle: "process", MessageHandle: "message", DecisionHandle: "decision"}


def name_of(target: str | Handle, expected: type) -> str:
    """The id or name that the engine knows. Raises `TypeError` for a handle of another kind than `expected`."""
    if not isinstance(target, ProcessHandle | MessageHandle | DecisionHandle):
        return target
    if not isinstance(target, expected):
        raise TypeError(f"this call takes a {_KINDS[expected]}, and was given a {type(target).__name__}")
    return target.name if isinstance(target, MessageHandle) else target.id


def encode_payload(target: str | Handle, payload: Any, encoder: Encoder) -> dict[str, Any]:
    """The variables to send. For a typed handle, a mapping is validated first, and any other type is refused."""
    declared: Any = target.input if isinstance(target, ProcessHandle | MessageHandle | DecisionHandle) else None
    if declared is None or (not is_typeddict(declared) and isinstance(payload, declared)):
        return encoder.variables(payload)
    takes = f"{_KINDS[type(target)]} {name_of(target, type(target))!r} takes {declared.__name__}"
    if not (payload is None or isinstance(payload, Mapping)):
        raise InvalidVariables(f"{takes}, not {type(payload).__name__}")
    try:
        payload = decoder_for(declared, encoder.camel, either_spelling=True)(dict(payload or {}), "")
    except InvalidVariables as error:
        raise InvalidVariables(f"{takes}: {error}") from None
    return encoder.variables(payload, dumper_of(declared, encoder.camel))


@lru_cache(maxsize=256)
def decoder_for(annotation: Any, camel: bool, *, either_spelling: bool = False) -> Decoder:
    return Decoder(annotation, camel=camel, for_results=either_spelling)
