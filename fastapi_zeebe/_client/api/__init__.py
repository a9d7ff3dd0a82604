"""The client's calls, one module for each resource. `client.sync` is derived from them."""

from fastapi_zeebe._client.api.changes import ChangeCalls
from fastapi_zeebe._client.api.cluster import ClusterCalls
from fastapi_zeebe._client.api.decisions import DecisionCalls
from fastapi_zeebe._client.api.documents import DocumentCalls
from fastapi_zeebe._client.api.incidents import IncidentCalls
from fastapi_zeebe._client.api.jobs import JobCalls
from fastapi_zeebe._client.api.messages import MessageCalls
from fastapi_zeebe._client.api.user_tasks import UserTaskCalls


class Calls(
    ClusterCalls, JobCalls, IncidentCalls, DocumentCalls, UserTaskCalls, DecisionCalls, MessageCalls, ChangeCalls
):
    """Every call of the client. `IncidentCalls` brings the searches, and `ChangeCalls` the calls about processes."""
