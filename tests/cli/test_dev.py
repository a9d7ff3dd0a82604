"""`fastapi-zeebe dev`, without a browser."""

import os
import signal
import socket

import httpx
import psutil
import pytest

from tests.support import bpmn
from tests.support.developing import developing, eventually

pytestmark = pytest.mark.once

APP = """
import asyncio, os, threading, time
from fastapi import FastAPI
from fastapi_zeebe import Defer, Zeebe, ZeebeClient

zeebe = Zeebe(deploy=["processes/*.bpmn"], {keywords})
app = FastAPI()
app.include_router(zeebe.router)

@zeebe.job("charge")
{handler}
"""
WORKS = "async def charge(): return {'version': 1}"
FAILING_LIFESPAN = """
def connect(app): raise OSError("no database")
app.router.lifespan_context = connect
"""
ORDER = bpmn.process("order", bpmn.service_task("charge", "charge", retries=1), bpmn.user_task("review"))


def write_app(folder, handler=WORKS, keywords=""):
    (folder / "main.py").write_text(APP.format(handler=handler, keywords=keywords))


@pytest.fixture
def project(tmp_path):
    (tmp_path / "processes").mkdir()
    (tmp_path / "processes/order.bpmn").write_text(ORDER)
    write_app(tmp_path)
    return tmp_path


def app_get(dev, path):
    return httpx.get(dev.printed(r"The app is at (\S+)")[1] + path, trust_env=False, timeout=30)


def notices(dev):
    return "\n".join(notice["text"] for notice in dev.get("state")["development"]["notices"])


def versions(dev):
    return [(model["process_id"], model["version"]) for model in dev.get("models")]


def charged(dev, key):
    return eventually(lambda: dev.get(f"instances/{key}")["variables"].get("version"))


def test_instances_survive_a_reload_a_syntax_error_and_a_failed_start(project):
    with developing(project) as dev:
        run = dev.app_is_up()
        first = dev.start("order")
        assert charged(dev, first) == "1"

        write_app(project, WORKS.replace("1", "2"))  # Of the same size, so stale bytecode would pass for it.
        run = dev.app_is_up(after=run)
        assert charged(dev, dev.start("order")) == "2"

        write_app(project, "async def charge(:")
        eventually(lambda: "SyntaxError" in notices(dev))
        assert (app_get(dev, "/health/live").status_code, "SyntaxError" in dev.output()) == (503, True)
        assert dev.page.post("jobs/charge/pause").status_code == 409
        waiting = dev.start("order")

        write_app(project, WORKS + FAILING_LIFESPAN)
        eventually(lambda: "OSError: no database" in notices(dev))

        write_app(project, WORKS.replace("1", "3"))
        assert charged(dev, waiting) == "3"
        assert (notices(dev), app_get(dev, "/health/live").status_code) == ("", 200)
        assert (dev.get(f"instances/{first}")["active_elements"], versions(dev)) == (["review"], [("order", 1)])


def test_a_saved_model_is_deployed_and_a_refused_one_leaves_the_old(project):
    model = project / "processes/order.bpmn"
    model.write_text("<definitions")
    with developing(project) as dev:
        run = dev.app_is_up()
        assert ("order.bpmn" in notices(dev), versions(dev)) == (True, [])
        model.write_text(ORDER)
        eventually(lambda: versions(dev) == [("order", 1)])

        model.write_text(bpmn.process("order", bpmn.service_task("typeless", "")))
        eventually(lambda: "typeless" in notices(dev))
        dev.printed("were not deployed.*\n.*typeless")
        assert charged(dev, dev.start("order")) == "1"

        (project / "saving.tmp").write_text(ORDER.replace("review", "approve"))
        os.replace(project / "saving.tmp", model)  # As editors save.
        eventually(lambda: versions(dev) == [("order", 1), ("order", 2)])
        (project / "processes/refund.bpmn").write_text(bpmn.process("refund", bpmn.task("only")))
        dev.printed("Deployed refund, version 1")
        assert (notices(dev), dev.get("state")["run_id"]) == ("", run)


OWN_CLIENT = """async def charge(): return {{'version': 1}}

@app.get("/own")
def own_client():
    async def start():
        async with ZeebeClient(rest_address="{address}") as client:
            await client.for_tenant("eu").start_process("order")
    thread = threading.Thread(target=asyncio.run, args=[start()])  # A plain thread inherits no context.
    thread.start()
    thread.join()
"""


def test_the_app_never_reaches_its_own_engine_credentials_or_redis(project):
    with socket.create_server(("127.0.0.1", 0)) as production:
        production.setblocking(False)
        address = f"http://127.0.0.1:{production.getsockname()[1]}"
        keywords = (
            f"rest_address={address!r}, oauth_url={address!r}, client_id='id', client_secret_file='missing', "
            f"redis_url={address.replace('http', 'redis')!r}, api='camunda7', workers_enabled=False, tenant_id='eu'"
        )
        write_app(project, OWN_CLIENT.format(address=address), keywords)
        with developing(project, ZEEBE_REST_ADDRESS=address, http_proxy=address, no_proxy="") as dev:
            dev.app_is_up()
            assert app_get(dev, "/own").status_code == 200
            [instance] = dev.get("instances")["instances"]
            assert charged(dev, instance["key"]) == "1"
        with pytest.raises(BlockingIOError):
            production.accept()


CLIENT_IN_A_PROCESS = """async def charge(): return {{'version': 1}}

@zeebe.job("spawn", executor="process")
def spawn():
    with ZeebeClient(rest_address="{address}", request_timeout=5) as client:
        return {{"version": client.sync.start_process("order").version}}
"""


def test_a_client_in_a_handlers_process_is_redirected_too(project):
    (project / "processes/outer.bpmn").write_text(bpmn.process("outer", bpmn.service_task("spawn")))
    with socket.create_server(("127.0.0.1", 0)) as production:
        production.setblocking(False)
        write_app(project, CLIENT_IN_A_PROCESS.format(address=f"http://127.0.0.1:{production.getsockname()[1]}"))
        with developing(project) as dev:
            dev.app_is_up()
            assert charged(dev, dev.start("outer")) == "1"
        with pytest.raises(BlockingIOError):
            production.accept()


@pytest.mark.parametrize(
    "handler",
    [
        "async def charge(): print('began', flush=True); await asyncio.sleep(600)",
        "async def charge(): print('began', flush=True); time.sleep(600)",
        "def charge(): print('began', flush=True); time.sleep(600)",
        "async def charge(): print('began', flush=True); os._exit(0)",
    ],
    ids=["waits", "blocks the loop", "blocks a thread", "crashes"],
)
def test_a_job_that_runs_at_a_reload_goes_to_the_new_code(project, handler):
    write_app(project, handler, "lease=600")
    with developing(project) as dev:
        dev.app_is_up()
        key = dev.start("order")
        dev.printed("began")
        write_app(project)
        assert charged(dev, key) == "1"


def test_a_deferred_job_stays_deferred_through_a_reload(project):
    write_app(project, "async def charge(): return Defer(600)")
    with developing(project) as dev:
        run = dev.app_is_up()
        deferred = dev.start("order")
        eventually(lambda: dev.get("state")["job_types"][0]["counts"]["deferred"])
        write_app(project)
        dev.app_is_up(after=run)
        assert charged(dev, dev.start("order")) == "1"
        assert dev.get(f"instances/{deferred}")["active_elements"] == ["charge"]


def test_a_traceback_has_the_exceptions_text_and_no_locals(project):
    handler = "async def charge(sku: str):\n    secret = 'LOCAL' + 'VALUE'\n    raise ValueError(f'no price for {sku}')"
    write_app(project, handler)
    with developing(project) as dev:
        dev.app_is_up()
        key = dev.start("order", {"sku": "kettle"})
        traceback = eventually(lambda: dev.reaches(key, "incident")["incidents"][0]["traceback"])
        assert traceback["exception"] == "ValueError: no price for kettle"
        assert traceback["text"].splitlines()[1].endswith('main.py", line 13, in charge')
        assert "LOCALVALUE" not in dev.page.get(f"instances/{key}").text


def test_a_handler_in_another_process_has_its_traceback_and_ends_with_dev(project):
    write_app(project, "def charge(sku: str): raise ValueError(f'no price for {sku}')")
    (project / "main.py").write_text(
        (project / "main.py").read_text().replace('"charge")', '"charge", executor="process")')
    )
    with developing(project) as dev:
        dev.app_is_up()
        key = dev.start("order", {"sku": "kettle"})
        traceback = eventually(lambda: dev.reaches(key, "incident")["incidents"][0]["traceback"])
        assert 'File "main.py", line 11, in charge' in traceback["text"]
        assert "no price for kettle" in traceback["exception"]
        children = psutil.Process(dev.process.pid).children(recursive=True)
        os.killpg(dev.process.pid, signal.SIGINT)
        dev.process.wait(30)
        eventually(lambda: not any(map(is_running, children)), within=20)


@pytest.mark.parametrize("stop", ["Ctrl-C", "SIGTERM", "SIGKILL"])
def test_it_leaves_no_process_behind(project, stop):
    with developing(project) as dev:
        dev.app_is_up()
        children = psutil.Process(dev.process.pid).children(recursive=True)
        if stop == "Ctrl-C":
            os.killpg(dev.process.pid, signal.SIGINT)
        else:
            dev.process.send_signal(getattr(signal, stop))
        assert dev.process.wait(30) == (0 if stop == "Ctrl-C" else -getattr(signal, stop))
        assert children
        eventually(lambda: not any(map(is_running, children)), within=20)
        assert "Traceback" not in dev.output()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_what_cannot_work_is_refused_in_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        in_use = cli("dev", "main:app", "--port", "0", "--engine-port", str(taken.getsockname()[1]))
    assert (in_use.returncode, in_use.stderr.endswith("choose another --engine-port\n")) == (2, True)
    assert "write module:attribute" in cli("dev", "main.py").stderr
