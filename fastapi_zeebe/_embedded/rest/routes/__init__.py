"""One function for each REST call, in a module for each resource. Importing this package registers them all."""

from fastapi_zeebe._embedded.rest.routes import (
    cluster,
    cluster_variables,
    documents,
    events,
    instances,
    jobs,
    queries,
    resources,
    user_tasks,
)

__all__ = [
    "cluster",
    "cluster_variables",
    "documents",
    "events",
    "instances",
    "jobs",
    "queries",
    "resources",
    "user_tasks",
]
