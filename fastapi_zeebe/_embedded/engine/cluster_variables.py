"""Cluster variables: values that every expression can read under `camunda.vars`."""

from dataclasses import dataclass
from typing import Any

from fastapi_zeebe._embedded.engine.errors import AlreadyExists, NotFound


@dataclass(eq=False, slots=True)
class ClusterVariable:
    """One variable. Without a tenant, it is global."""

    key: int
    tenant_id: str | None
    name: str
    value: Any
    metadata: dict[str, Any]


class ClusterVariables:
    """The cluster variables of one engine."""

    def __init__(self) -> None:
        self.by_name: dict[tuple[str | None, str], ClusterVariable] = {}

    def add(self, variable: ClusterVariable) -> None:
        if self.by_name.setdefault((variable.tenant_id, variable.name), variable) is not variable:
            raise AlreadyExists(f"Expected to create the cluster variable '{variable.name}', but it already exists")

    def find(self, tenant_id: str | None, name: str) -> ClusterVariable:
        if variable := self.by_name.get((tenant_id, name)):
            return variable
        raise NotFound(f"Expected to find the cluster variable '{name}', but it does not exist in this scope")

    def delete(self, tenant_id: str | None, name: str) -> None:
        del self.by_name[tenant_id, self.find(tenant_id, name).name]

    def seen_by(self, tenant_id: str) -> dict[str, Any]:
        """The value of `camunda.vars` for a tenant. In `env`, the tenant's variables hide the global ones."""
        cluster, tenant = (
            {name: variable.value for (owner, name), variable in self.by_name.items() if owner == scope}
            for scope in (None, tenant_id)
        )
        return {"cluster": cluster, "tenant": tenant, "env": cluster | tenant}
