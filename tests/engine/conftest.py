import json

import pytest

from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._embedded.rest import Gateway


@pytest.fixture
def engine():
    return Engine()


@pytest.fixture
def run(engine):
    """Deploy models, and start the process `p`."""

    def start(*models, **variables):
        engine.deploy((f"{number}.bpmn", model.encode()) for number, model in enumerate(models))
        return engine.create_instance("p", variables)

    return start


@pytest.fixture
def version():
    return "8.10.0"


@pytest.fixture
async def gateway(engine, version):
    gateway = Gateway(engine, version=version)
    yield gateway
    gateway.close()


@pytest.fixture
def call(gateway):
    """Send JSON, or bytes as they are. Gives the status and the parsed answer."""

    async def send(path, body=None, method="POST"):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        status, _, answer = await gateway.handle(method, f"/v2{path}", "application/json", content)
        return status, json.loads(answer or "null")

    return send
