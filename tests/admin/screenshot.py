"""Takes the README's picture of the jobs page, from the example app: `python -m tests.admin.screenshot`."""

import os
import tempfile

import httpx
from playwright.sync_api import expect

from tests.admin.browsing import chromium, new_page, serving
from tests.support.needs import ROOT


def place_orders(http, page):
    def order(quantity):
        return http.post("/orders", json={"sku": "kettle", "quantity": quantity}).raise_for_status().json()["id"]

    first, second, _, _, last = map(order, (1, 2, 1000, 1, 3))
    expect(page.locator("#instance-list li", has_text="active")).to_have_count(4, timeout=20_000)
    for paid in (first, second):
        http.post(f"/payments/{paid}").raise_for_status()
    expect(page.locator("#instance-list li", has_text="completed")).to_have_count(3, timeout=20_000)
    page.get_by_role("button", name="Pause ship-order").click()
    expect(page.get_by_role("button", name="Resume ship-order")).to_be_visible()
    http.post(f"/payments/{last}").raise_for_status()
    expect(page.locator(".path li").last).to_contain_text("ship", ignore_case=True, timeout=20_000)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ZEEBE_REST_ADDRESS"] = "embedded"
        os.environ["SHOP_DATABASE_URL"] = f"sqlite+aiosqlite:///{folder}/orders.db"
        os.environ["SHOP_ADMIN_PASSWORD"] = "picture"
        with serving("example_app.main:app") as address, chromium() as browser, httpx.Client(base_url=address) as http:
            credentials = {"username": "admin", "password": "picture"}
            page = new_page(browser, viewport={"width": 1200, "height": 800}, http_credentials=credentials)
            page.goto(f"{address}/admin/")
            place_orders(http, page)
            page.reload()
            expect(page.locator(".djs-shape.current")).to_be_visible()
            page.mouse.move(0, 0)
            page.screenshot(path=ROOT / "docs/images/jobs-page.png", full_page=True)


if __name__ == "__main__":
    main()
