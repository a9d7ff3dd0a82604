"""Where releases of Camunda differ, the engine follows the one that its gateway is set to."""

import pytest

from fastapi_zeebe._embedded.engine import InvalidArgument
from tests.support import bpmn as b

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("gateway")]
PUBLIC = b.xml("zeebe:properties", b.xml("zeebe:property", name="publicAccess", value="true"))


@pytest.mark.parametrize(
    ("version", "element", "reason"),
    [
        ("8.8.0", b.catch_event("x", b.conditional("=true")), "need Camunda 8.9"),
        ("8.9.0", b.task("x", loop=b.multi_instance("=[]"), listeners=[("beforeAll", "l")]), "need Camunda 8.10"),
        ("8.10.0", b.service_task("x", inputs={"a": '={key: "camunda.secrets.token"}'}), "names a secret in text"),
        ("8.10.0", b.element("startEvent", "x", PUBLIC), "no public start forms"),
    ],
)
async def test_model_of_another_release_is_refused(run, element, reason):
    with pytest.raises(InvalidArgument, match=reason):
        run(b.process("p", element))


@pytest.mark.parametrize(("version", "key"), [("8.9.0", "outer"), ("8.10.0", "inner")])
async def test_scope_of_a_boundary_events_correlation_key(run, key):
    task = b.service_task("a", inputs={"key": "inner"}, boundaries=[b.boundary("on", b.message("m", "=key"))])
    [subscription] = run(b.process("p", task), key="outer").message_subscriptions
    assert subscription.correlation_key == key


@pytest.mark.parametrize(
    ("version", "names"), [("8.8.0", None), ("8.9.0", ["vars"]), ("8.10.0", ["vars", "processInstance", "secrets"])]
)
async def test_what_is_under_camunda(run, names):
    assert run(b.process("p", b.script_task("s", "=get entries(camunda).key"))).variables == {"result": names}


@pytest.mark.parametrize("version", ["8.8.0"])
async def test_newer_calls_and_files_are_unknown(engine, call):
    assert (await call("/conditionals/evaluation", {"variables": {}}))[0] == 404
    assert (await call("/cluster-variables/global", {"name": "a", "value": 1}))[0] == 404
    with pytest.raises(InvalidArgument, match=r"before 8\.10"):
        engine.deploy([("prompt.md", b"")])
