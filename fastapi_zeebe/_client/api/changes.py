"""Calls that change a running instance: migration to another version, and modification."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi_zeebe._client.api.base import SEARCH_WAIT, as_list
from fastapi_zeebe._client.api.processes import SUBJECT, ProcessCalls
from fastapi_zeebe._client.commands import Definition, Migration, Modification
from fastapi_zeebe._client.payloads import name_of
from fastapi_zeebe._model.clock import Duration
from fastapi_zeebe._model.handles import ProcessHandle


class ChangeCalls(ProcessCalls):
    """The part of the client for migration and modification."""

    async def migrate_process(
        self,
        key: str,
        *,
        version: int,
        mapping: Mapping[str, str] | None = None,
        process_id: str | ProcessHandle[Any, Any] | None = None,
        wait: Duration = SEARCH_WAIT,
    ) -> None:
        """Move a running instance to `version` of its process, or of `process_id`.

        `mapping` gives the new id of each element whose id has changed. Other ids map to themselves.

        Raises `NotFound` if the instance has ended or the version is not deployed, and `Conflict` or `EngineRejected`
        if the engine's rules forbid the migration. The instance is then unchanged.
        """
        instance = await self._read("get_process", lambda backend: backend.get_instance(str(key)), wait, SUBJECT)
        target_id = instance.process_id if process_id is None else name_of(process_id, ProcessHandle)
        source = Definition(instance.process_definition_key, instance.process_id)
        target = Definition(await self._definition_key(target_id, version, instance.tenant_id, wait), target_id)
        migration = Migration(instance.key, source, target, dict(mapping or {}))
        await self._call("migrate_process", lambda backend: backend.migrate_process(migration), subject=SUBJECT)

    async def modify_process(
        self, key: str, *, activate: Sequence[str] = (), terminate: Sequence[str] = (), variables: Any = None
    ) -> None:
        """Start the elements in `activate` and end those in `terminate`, by their ids, in one step.

        `variables` are set on the instance before the elements start. Raises `NotFound` if the instance has ended, and
        `EngineRejected` for an element that the model lacks or that cannot be started.
        """
        modification = Modification(str(key), as_list(activate), as_list(terminate), self._encode(variables))
        if not (modification.activate or modification.terminate):
            raise ValueError("modify_process needs an element to activate or to terminate")
        if modification.variables and not modification.activate:
            raise ValueError("variables need an element to activate: to set them alone, use set_variables")
        await self._call("modify_process", lambda backend: backend.modify_process(modification), subject=SUBJECT)
