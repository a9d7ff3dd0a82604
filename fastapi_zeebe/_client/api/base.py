"""What the client's calls share: the connection, the tenant, and a span and retries around each call."""

import copy
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

from fastapi_zeebe._client.connection import Backend, Link
from fastapi_zeebe._client.payloads import decoder_for
from fastapi_zeebe._model.clock import Duration, seconds
from fastapi_zeebe._model.errors import Conflict, InvalidVariables, NotFound, OutcomeUnknown
from fastapi_zeebe._model.handles import ProcessHandle
from fastapi_zeebe._model.job import HIDDEN, running_job

_T = TypeVar("_T")

SEARCH_WAIT = 2
_MAX_WAITING_READS = 8
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 0.4


class _NoVariables(InvalidVariables):
    """A model got none of its variables. A cluster can show an instance or a task before it shows their variables."""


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

    def _filters(self, filters: Mapping[str, Any]) -> dict[str, Any]:
        """A search's filters, encoded, within the client's tenant unless they name `tenant_id`."""
        if isinstance(process := filters.get("process_id"), ProcessHandle):
            filters = {**filters, "process_id": process.id}
        return {"tenant_id": self.tenant_id} | self._encode(filters)

    def _variables_reader(self, model: Any) -> tuple[list[str], Callable[[Mapping[str, Any]], Any]]:
        """The names to fetch (none stands for all), and what turns the fetched variables into `model` or a dict."""
        if model is None:
            return [], lambda values: {name: values[name] for name in values if name not in HIDDEN}
        decoder = decoder_for(model, self._link.get().encoder.camel)
        names = sorted({name for spellings in (decoder.fields() or {}).items() for name in spellings})

        def decode(values: Mapping[str, Any]) -> Any:
            wanted = {name: values[name] for name in values if (name in names if names else name not in HIDDEN)}
            try:
                return decoder(wanted, "")
            except InvalidVariables as error:
                if wanted:
                    raise
                raise _NoVariables(str(error)) from None

        return names, decode

    async def _call(
        self,
        operation: str,
        attempt: Callable[[Backend], Awaitable[_T]],
        *,
        idempotent: bool = False,
        subject: str | None = None,
    ) -> _T:
        """Make a call. `subject` names the one instance, task or document that it is about, for a route's answer."""
        connection = self._link.get()
        with connection.tracing.call(operation, None):
            try:
                return await connection.repeat(lambda: attempt(connection.backend), idempotent=idempotent)
            except (NotFound, Conflict) as error:
                error.subject = subject
                raise

    async def _remove(self, operation: str, attempt: Callable[[Backend], Awaitable[None]], subject: str) -> None:
        """Make a call that removes something. If a retry finds it gone, the attempt that got no answer did it."""
        try:
            await self._call(operation, attempt, idempotent=True, subject=subject)
        except OutcomeUnknown as error:
            if not isinstance(error.__context__, NotFound):
                raise

    async def _read(
        self, operation: str, attempt: Callable[[Backend], Awaitable[_T]], wait: Duration, subject: str | None
    ) -> _T:
        """Read something by its key. What was just made is not in the search yet, so ask again for up to `wait`."""
        connection, pauses = self._link.get(), lag_pauses(seconds(wait, "wait"))
        try:
            return await self._call(operation, attempt, idempotent=True, subject=subject)
        except (NotFound, _NoVariables) as error:
            # Requests for keys that do not exist must not multiply into many times as many calls to the engine.
            if not connection.backend.search_lags or connection.waiting_reads >= _MAX_WAITING_READS:
                raise
            missing = error
        connection.waiting_reads += 1
        try:
            for pause in pauses:
                await connection.pause(pause)
                try:
                    return await self._call(operation, attempt, idempotent=True, subject=subject)
                except (NotFound, _NoVariables) as error:
                    missing = error
        finally:
            connection.waiting_reads -= 1
        raise missing


def as_list(names: Sequence[str]) -> list[str]:
    """A lone string counts as one name, and not as its letters."""
    return [names] if isinstance(names, str) else list(names)


def lag_pauses(wait: float) -> Iterator[float]:
    """The pauses between looks at a lagging search. They add up to `wait`, or less if the looks are slow."""
    give_up_at, pause = time.monotonic() + wait, _FIRST_PAUSE
    while wait > 0 and time.monotonic() < give_up_at:
        yield min(pause, wait)
        wait, pause = wait - pause, min(pause * 2, _LONGEST_PAUSE)
