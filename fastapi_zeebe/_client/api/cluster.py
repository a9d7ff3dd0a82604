"""Calls about the cluster as a whole, and what is deployed on it."""

from fastapi_zeebe._client.api.base import BaseCalls
from fastapi_zeebe._client.resources import Resource, read_resources
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.results import Deployment, Topology


class ClusterCalls(BaseCalls):
    async def deploy(self, *resources: Resource) -> Deployment:
        """Deploy paths, patterns, or mappings of name to content: all or none. An unchanged model keeps its version.

        Raises `ConfigurationError` if a file cannot be read, and `EngineRejected` if a model is invalid.
        """
        contents, tenant = read_resources(resources), self.tenant_id
        if not contents:
            raise ConfigurationError("deploy needs at least one file")
        return await self._call("deploy", lambda backend: backend.deploy(contents, tenant), idempotent=True)

    async def delete_resource(self, key: str) -> None:
        """Delete a process definition, a decision graph or a form. On Camunda 7, the key is a deployment's.

        Raises `NotFound` if nothing has that key.
        """
        await self._call("delete_resource", lambda backend: backend.delete_resource(str(key)), idempotent=True)

    async def topology(self) -> Topology:
        """The gateway's version and the cluster's size. Raises `Unauthorized` if the credentials do not work."""
        return await self._call("topology", lambda backend: backend.topology(), idempotent=True)
