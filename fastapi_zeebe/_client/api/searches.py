"""Searches."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi_zeebe._client.api.base import BaseCalls
from fastapi_zeebe._client.commands import SearchKind
from fastapi_zeebe._model.results import Found, FoundVariable, ProcessDefinition, ProcessInstance

_PAGE_SIZE = 100


class SearchCalls(BaseCalls):
    def search_process_instances(self, /, **filters: Any) -> AsyncIterator[ProcessInstance]:
        """Every search follows pages, within the client's tenant, and lags a little behind the engine.

        Filters are Camunda's, spelt as in Python: `process_id="order", state="ACTIVE"`, or
        `state={"$in": [...]}`, or `variables={"orderId": "A1"}`. `tenant_id=None` searches every tenant.
        """
        return self._search("process-instances", filters)

    def search_process_definitions(self, /, **filters: Any) -> AsyncIterator[ProcessDefinition]:
        return self._search("process-definitions", filters)

    def search_element_instances(self, /, **filters: Any) -> AsyncIterator[Found]:
        return self._search("element-instances", filters)

    def search_variables(self, /, **filters: Any) -> AsyncIterator[FoundVariable]:
        return self._search("variables", filters)

    def search_incidents(self, /, **filters: Any) -> AsyncIterator[Found]:
        return self._search("incidents", filters)

    def search_user_tasks(self, /, **filters: Any) -> AsyncIterator[Found]:
        return self._search("user-tasks", filters)

    def search_jobs(self, /, **filters: Any) -> AsyncIterator[Found]:
        return self._search("jobs", filters)

    def search_message_subscriptions(self, /, **filters: Any) -> AsyncIterator[Found]:
        return self._search("message-subscriptions", filters)

    async def _search(self, kind: SearchKind, filters: dict[str, Any]) -> AsyncIterator[Any]:
        wanted, tenant, cursor = self._encode(filters), self.tenant_id, None
        while True:
            page = await self._call(
                f"search {kind}",
                lambda backend: backend.search(kind, wanted, tenant, _PAGE_SIZE, cursor),
                idempotent=True,
            )
            for item in page.items:
                yield item
            if (cursor := page.cursor) is None:
                return
