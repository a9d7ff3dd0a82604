"""Takes the README's picture of the page, from the example app under `dev`: `python -m tests.admin.screenshot`."""

import tempfile
from pathlib import Path

import httpx
from playwright.sync_api import expect

from tests.admin.browsing import chromium, new_page
from tests.support.developing import eventually, running_command
from tests.support.needs import ROOT


def place_orders(dev, shop):
    """Gives the key of an instance with an incident: it names an order that the database does not have."""

    def order(quantity):
        return shop.post("/orders", json={"sku": "kettle", "quantity": quantity}).raise_for_status().json()["id"]

    first, second, *_ = map(order, (1, 2, 1000, 1, 3))
    eventually(
        lambda: sum(row["active_elements"] == ["await-payment"] for row in dev.get("instances")["instances"]) == 4
    )
    for paid in (first, second):
        shop.post(f"/payments/{paid}").raise_for_status()
    stuck = dev.start("order", {"orderId": "A-1007"}, business_id="A-1007")
    dev.reaches(stuck, "incident")
    return stuck


def main():
    command = ("dev", "example_app.main:app", "--app-dir", str(ROOT), "--port", "0", "--engine-port", "0")
    with tempfile.TemporaryDirectory() as folder, running_command(Path(folder), *command) as dev:
        with httpx.Client(base_url=dev.printed(r"The app is at (\S+)")[1], trust_env=False, timeout=30) as shop:
            stuck = place_orders(dev, shop)
        with chromium() as browser:
            page = new_page(browser, viewport={"width": 1200, "height": 800})
            page.goto(f"{dev.address}/#instance={stuck}")
            expect(page.locator(".djs-shape.stuck")).to_be_visible(timeout=20_000)
            page.screenshot(path=ROOT / "docs/images/jobs-page.png", full_page=True)


if __name__ == "__main__":
    main()
