"""What the client's calls share: the connection, the tenant, and a span and retries around each call."""

import copy
from collections.abc import Awaitable, Callable
from typing import Any, Self, TypeVar

from fastapi_zeebe._client.connection import Backend, Link
from fastapi_zeebe._model.job import running_job

_T = TypeVar("_T")


class BaseCalls:
    """The base class of each resource's calls."""

    _link: Link
    _tenant: str | None

    @property
    def tenant_id(self) -> str:
        """The tenant that calls go to: that of `for_tenant` or the constructor, the running job's, or the setting."""
        job = running_job.get()
        return self._tenant or (job.tenant_id if job else self._link.get().settings.tenant_id)

    def for_tenant(self, tenant_id: str) -> Self:
        """The same client, on the same connections, for another tenant. Raises `ValueError` for an empty id."""
        if not tenant_id:
            raise ValueError("for_tenant needs a tenant id")
        client = copy.copy(self)
        client._tenant = tenant_id
        return client

    def _encode(self, variables: Any) -> dict[str, Any]:
        return self._link.get().encoder.variables(variables)

    async def _call(
        self, operation: str, attempt: Callable[[Backend], Awaitable[_T]], *, idempotent: bool = False
    ) -> _T:
        connection = self._link.get()
        with connection.tracing.call(operation, None):
            return await connection.repeat(lambda: attempt(connection.backend), idempotent=idempotent)
