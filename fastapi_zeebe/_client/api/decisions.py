"""Calls about DMN decisions."""

from typing import Any, cast

from typing_extensions import TypeVar

from fastapi_zeebe._client.api.base import BaseCalls
from fastapi_zeebe._client.payloads import decoder_for, encode_payload, name_of
from fastapi_zeebe._model.handles import DecisionHandle
from fastapi_zeebe._model.results import Decision

_Input = TypeVar("_Input", default=Any)
_Result = TypeVar("_Result", default=Decision)


class DecisionCalls(BaseCalls):
    """The part of the client for decisions."""

    async def evaluate_decision(
        self, decision_id: str | DecisionHandle[_Input, _Result], variables: _Input | None = None
    ) -> _Result:
        """Evaluate the latest version of a DMN decision. Returns a `Decision`, or its output as a handle's `result`.

        Raises `NotFound` if it is not deployed, `EngineRejected` if it fails, and `InvalidVariables` if its output
        does not fit the handle's `result`.
        """
        encoder, name, tenant = self._link.get().encoder, name_of(decision_id, DecisionHandle), self.tenant_id
        values = encode_payload(decision_id, variables, encoder)
        decision = await self._call(
            "evaluate_decision", lambda backend: backend.evaluate_decision(name, values, tenant), idempotent=True
        )
        result_type: Any = decision_id.result if isinstance(decision_id, DecisionHandle) else None
        if result_type is None:
            return cast(_Result, decision)
        return cast(_Result, decoder_for(result_type, encoder.camel)(decision.output, name))
