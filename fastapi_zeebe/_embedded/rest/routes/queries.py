"""Searches, and reads by key. With a search lag, all of them see an earlier state."""

from functools import partial

from fastapi_zeebe._embedded.rest.problems import unknown_property
from fastapi_zeebe._embedded.rest.routing import JSON, Answer, Call, Json, route
from fastapi_zeebe._embedded.rest.search import views
from fastapi_zeebe._embedded.rest.search.columns import View
from fastapi_zeebe._embedded.rest.search.searches import Within
from fastapi_zeebe._embedded.service import bodies

_SEARCHED = {
    "process-instances": views.INSTANCES,
    "element-instances": views.ELEMENTS,
    "incidents": views.INCIDENTS,
    "user-tasks": views.USER_TASKS,
    "jobs": views.JOBS,
    "message-subscriptions": views.SUBSCRIPTIONS,
    "process-definitions": views.DEFINITIONS,
}
_READ_BY_KEY = {
    "process-instances": views.INSTANCES,
    "element-instances": views.ELEMENTS,
    "incidents": views.INCIDENTS,
    "user-tasks": views.USER_TASKS,
    "variables": views.VARIABLES,
    "process-definitions": views.DEFINITIONS,
    "forms": views.FORMS,
    "resources": views.FILES,
}


def _search(view: View, call: Call, query: bodies.Query) -> Json:
    return call.searches.search(view, query)


def _get(view: View, call: Call, _: None) -> Json:
    return call.searches.get(view, call.key).render()


for _path, _view in _SEARCHED.items():
    route(f"POST /{_path}/search", bodies.Query)(partial(_search, _view))
for _path, _view in _READ_BY_KEY.items():
    route(f"GET /{_path}/{{key}}")(partial(_get, _view))


# Process instances


@route("POST /process-instances/{key}/incidents/search", bodies.Query)
def _search_incidents_below(call: Call, query: bodies.Query) -> Json:
    """The incidents of an instance, and of the processes that it called."""
    call.searches.get(views.INSTANCES, call.key)
    return call.searches.search(views.INCIDENTS, query, Within("callers", (call.key,)))


@route("GET /process-instances/{key}/sequence-flows")
def _sequence_flows(call: Call, _: None) -> Json:
    instance = call.searches.get(views.INSTANCES, call.key)
    shown = instance.render()
    names = ("processInstanceKey", "rootProcessInstanceKey", "processDefinitionKey", "processDefinitionId", "tenantId")
    common = {name: shown[name] for name in names}
    flows = [common | {"sequenceFlowId": f"{call.key}_{flow}", "elementId": flow} for flow in instance["takenFlows"]]
    return {"items": flows}


# Variables


@route("POST /variables/search", bodies.Query)
def _search_variables(call: Call, query: bodies.Query, within: Within | None = None) -> Json:
    return views.with_previews(call.searches.search(views.VARIABLES, query, within), call.parameter("truncateValues"))


@route("POST /user-tasks/{key}/variables/search", bodies.Query)
def _search_task_variables(call: Call, query: bodies.Query) -> Json:
    """A row for each scope that has the variable, so names can repeat."""
    query, scopes = _of_task(call, query)
    return _search_variables(call, query, Within("scopeKey", scopes))


@route("POST /user-tasks/{key}/effective-variables/search", bodies.Query)
def _search_effective_variables(call: Call, query: bodies.Query) -> Json:
    """Only the innermost variable of each name. It pages by offset, and has no cursors."""
    for name in ("after", "before"):
        if query.page and getattr(query.page, name) is not None:
            raise unknown_property(f"page.{name}")
    query, scopes = _of_task(call, query)
    depth = {scope: position for position, scope in enumerate(scopes)}
    visible = call.searches.all(views.VARIABLES, query.filter or {}, Within("scopeKey", scopes))
    outermost_first = sorted(visible, key=lambda variable: -depth[variable["scopeKey"]])
    innermost = {variable["name"]: variable["variableKey"] for variable in outermost_first}
    found = _search_variables(call, query, Within("variableKey", tuple(innermost.values())))
    found["page"] |= {"startCursor": None, "endCursor": None}
    return found


def _of_task(call: Call, query: bodies.Query) -> tuple[bodies.Query, tuple[int, ...]]:
    """The query narrowed to the user task's instance, and the keys of the task's scopes, innermost first."""
    for name in (query.filter or {}).keys() - {"name"}:
        raise unknown_property(f"filter.{name}")
    task = call.searches.get(views.USER_TASKS, call.key)
    conditions = (query.filter or {}) | {"processInstanceKey": str(task["processInstanceKey"])}
    return query.model_copy(update={"filter": conditions}), tuple(task["scopes"])


# Models, forms and other files


@route("GET /resources/{key}/content")
def _script_content(call: Call, _: None) -> Answer:
    return Answer(200, JSON, call.searches.get(views.FILES, call.key)["content"])


@route("GET /resources/{key}/content/binary", since=10)
def _file_content(call: Call, _: None) -> Answer:
    return Answer(200, "application/octet-stream", call.searches.get(views.FILES, call.key)["content"])


@route("GET /process-definitions/{key}/xml")
def _xml(call: Call, _: None) -> Answer:
    return Answer(200, "text/xml;charset=UTF-8", call.searches.get(views.DEFINITIONS, call.key)["xml"].encode())


@route("GET /process-definitions/{key}/form")
def _start_form(call: Call, _: None) -> Json | None:
    """The latest version of the form that the start event links to."""
    definition = call.searches.get(views.DEFINITIONS, call.key)
    if definition["startFormId"] is None:
        return None
    forms = call.searches.all(views.FORMS, {"formId": definition["startFormId"], "tenantId": definition["tenantId"]})
    versions = [form for form in forms if not form["deleted"]]
    return versions[-1].render() if versions else None


@route("GET /user-tasks/{key}/form")
def _task_form(call: Call, _: None) -> Json | None:
    form_key = call.searches.get(views.USER_TASKS, call.key)["formKey"]
    return None if form_key is None else call.searches.get(views.FORMS, form_key).render()
