from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.admin.browsing import chromium, new_page, serving

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda app, **options: servers.enter_context(serving(app, **options))


@pytest.fixture
def page(browser, serve):
    """Fails the test on any error in the page's scripts, and on anything that its policy blocks."""
    page, errors = new_page(browser), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text) if "Content Security" in message.text else None)
    page.errors = errors
    yield page
    page.context.close()
    assert errors == []
