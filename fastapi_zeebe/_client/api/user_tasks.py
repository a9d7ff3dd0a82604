"""Calls about user tasks."""

from typing import Any

from fastapi_zeebe._client.api.base import BaseCalls


class UserTaskCalls(BaseCalls):
    async def complete_user_task(self, key: str, variables: Any = None, *, action: str | None = None) -> None:
        """Complete a user task. A listener's denial raises `Conflict`."""
        values = self._encode(variables)
        await self._call("complete_user_task", lambda backend: backend.complete_user_task(str(key), values, action))
