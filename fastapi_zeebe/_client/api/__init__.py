"""The client's calls, one module for each resource. `client.sync` is derived from them."""

from fastapi_zeebe._client.api.cluster import ClusterCalls
from fastapi_zeebe._client.api.decisions import DecisionCalls
from fastapi_zeebe._client.api.incidents import IncidentCalls
from fastapi_zeebe._client.api.jobs import JobCalls
from fastapi_zeebe._client.api.messages import MessageCalls
from fastapi_zeebe._client.api.processes import ProcessCalls
from fastapi_zeebe._client.api.searches import SearchCalls
from fastapi_zeebe._client.api.user_tasks import UserTaskCalls


class Calls(
    ClusterCalls, SearchCalls, JobCalls, IncidentCalls, UserTaskCalls, DecisionCalls, MessageCalls, ProcessCalls
):
    """Every call of the client."""
