"""Calls about incidents."""

from fastapi_zeebe._client.api.base import BaseCalls


class IncidentCalls(BaseCalls):
    async def resolve_incident(self, key: str, *, retries: int = 1) -> None:
        """Resolve an incident. Its job, if it has run out of retries, gets `retries` first."""
        await self._call("resolve_incident", lambda backend: backend.resolve_incident(str(key), retries))
