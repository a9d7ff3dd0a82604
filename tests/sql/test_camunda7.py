"""The outbox on a real Camunda 7, which keeps no message for later."""

from datetime import date
from decimal import Decimal

import pytest

from fastapi_zeebe import Backoff, ConfigurationError
from tests.behaviour.site import eventually
from tests.camunda7.fixtures import camunda7_site
from tests.support.bpmn import catch_event, message, service_task
from tests.support.running import running, until

pytestmark = [pytest.mark.anyio, pytest.mark.once, pytest.mark.timeout(300)]


async def test_start_once_and_a_message_that_comes_too_early(open_shop):
    async with camunda7_site() as site:
        await site.deploy(service_task("work"), catch_event("paid", message("paid", "=orderId")))
        options = {"backoff": Backoff(initial=0.05, factor=1), "poll_interval": 0.05}
        shop, seen = open_shop(zeebe=site.settings | {"poll_wait": 0.2}, **options), []

        @shop.zeebe.job("work")
        @shop.store.once()
        async def work(amount: Decimal, due_on: date):
            seen.append((amount, due_on))

        def write(outbox):
            variables = {"orderId": "A1", "amount": Decimal("9.90"), "dueOn": date(2030, 1, 31)}
            start_id = outbox.start_process("p", variables, business_id="A1")
            outbox.publish_message("paid", "A1", {"receipt": "R1"})
            return start_id

        shop.zeebe.pause("work")
        async with running(shop.app):
            start_id = await shop.commit(write)
            await until(lambda: shop.count("zeebe_outbox WHERE kind = 'message' AND failures > 1"), within=60)
            shop.zeebe.resume("work")
            key = await eventually(lambda: site.client.find_process(start_id))
            await site.ended(key, within=60)
        assert (await site.variables(key))["receipt"] == "R1"
    assert seen == [(Decimal("9.90"), date(2030, 1, 31))]


async def test_tags_are_refused_when_written_and_parked_if_written_for_another_engine(open_shop):
    def write(outbox):
        outbox.start_process("p", tags=["vip"])

    async with camunda7_site() as site:
        await open_shop(zeebe={"rest_address": "embedded"}).commit(write)
        shop = open_shop(zeebe=site.settings)
        with pytest.raises(ConfigurationError, match="tags"):
            await shop.commit(write)
        async with running(shop.app):
            [row] = await eventually(shop.store.parked)
    assert "no counterpart of an instance's tags" in row.error
