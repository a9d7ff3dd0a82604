"""Chromium, and a real uvicorn for it to visit. Nothing leaves the machine."""

import socket
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import uvicorn
from playwright.sync_api import sync_playwright

from fastapi_zeebe._app.admin.page import BPMN_JS_URL
from tests.support.needs import ROOT, need, program

BPMN_JS = ROOT / ".cache/bpmn-js/node_modules/bpmn-js/dist/bpmn-viewer.production.min.js"
# Browsers trust loopback, and send it other headers. These names stand for sites on plain HTTP.
NAMES = "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--no-proxy-server", f"--host-resolver-rules={NAMES}"),
]


@contextmanager
def chromium():
    path = program("chromium")
    need(BPMN_JS.exists(), "bpmn-js is not installed: run tests/admin/install")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


def new_page(browser, **options):
    """The CDN's answer comes from the npm package."""
    context = browser.new_context(**options)
    context.route(BPMN_JS_URL, lambda route: route.fulfill(path=BPMN_JS, headers={"access-control-allow-origin": "*"}))
    return context.new_page()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def shape(page, id):
    return page.locator(f".djs-element[data-element-id='{id}']")


def mark(page, id):
    return page.locator(f".djs-overlays[data-container-id='{id}']")


def named(address, name):
    return f"http://{name}:{urlsplit(address).port}"


@contextmanager
def serving(app, port=0, **options):
    """Gives the address."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", loop="asyncio", **options))
    with socket.create_server(("127.0.0.1", port)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            while not server.started:
                assert thread.is_alive(), "the app did not start"
                time.sleep(0.01)
            yield address
        finally:
            server.should_exit = True
            thread.join()
