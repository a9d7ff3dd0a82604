"""Cluster variables, global or of one tenant. Reading them lags like any search."""

from functools import partial

from fastapi_zeebe._embedded.engine.cluster_variables import ClusterVariable
from fastapi_zeebe._embedded.rest.problems import HttpProblem
from fastapi_zeebe._embedded.rest.routing import Call, Json, route
from fastapi_zeebe._embedded.rest.search import views
from fastapi_zeebe._embedded.rest.search.searches import Row
from fastapi_zeebe._embedded.service import bodies

_route = partial(route, since=9)


def _tenant_and_name(call: Call) -> tuple[str | None, str]:
    """The variable part of the path is `name` for a global variable, and otherwise `tenant/name`."""
    tenant_id, _, name = call.id.rpartition("/")
    return call.service.tenant(tenant_id) if tenant_id else None, name


def _shown(variable: ClusterVariable) -> Json:
    return Row(views.CLUSTER_VARIABLES, variable).render()


@_route("POST /cluster-variables/global", bodies.ClusterVariableCreation, "CREATE")
@_route("POST /cluster-variables/tenants/{key}", bodies.ClusterVariableCreation, "CREATE")
def _create(call: Call, body: bodies.ClusterVariableCreation) -> Json:
    tenant_id = call.service.tenant(call.id) if call.id else None
    return _shown(call.engine.create_cluster_variable(tenant_id, body.name, body.value, body.metadata))


@_route("GET /cluster-variables/global/{key}")
@_route("GET /cluster-variables/tenants/{key}/{key}")
def _get(call: Call, _: None) -> Json:
    tenant_id, name = _tenant_and_name(call)
    for row in call.searches.all(views.CLUSTER_VARIABLES, {"name": name}):
        if row["tenantId"] == tenant_id:
            return row.render()
    raise HttpProblem(404, f"Cluster variable with name '{name}' not found", "NOT_FOUND")


@_route("PUT /cluster-variables/global/{key}", bodies.ClusterVariableUpdate, "UPDATE")
@_route("PUT /cluster-variables/tenants/{key}/{key}", bodies.ClusterVariableUpdate, "UPDATE")
def _update(call: Call, body: bodies.ClusterVariableUpdate) -> Json:
    return _shown(call.engine.update_cluster_variable(*_tenant_and_name(call), body.value, body.metadata))


@_route("DELETE /cluster-variables/global/{key}", None, "DELETE")
@_route("DELETE /cluster-variables/tenants/{key}/{key}", None, "DELETE")
def _delete(call: Call, _: None) -> None:
    call.engine.delete_cluster_variable(*_tenant_and_name(call))


@_route("POST /cluster-variables/search", bodies.Query)
def _search(call: Call, query: bodies.Query) -> Json:
    return views.with_previews(call.searches.search(views.CLUSTER_VARIABLES, query), call.parameter("truncateValues"))
