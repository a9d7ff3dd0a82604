"""The recipes of docs/howto/events.md, read from the page, against real brokers."""

import asyncio
import json
import re
from collections import defaultdict
from types import SimpleNamespace

import aio_pika
import aiokafka
import pytest
from sqlalchemy import NullPool, create_engine

from tests.sql import brokers
from tests.sql.shop import allow_reads_at_any_time
from tests.support.bpmn import catch_event, message, multi_instance, process, service_task
from tests.support.gateway import serving
from tests.support.needs import ROOT
from tests.support.running import running, until

pytestmark = [pytest.mark.anyio, pytest.mark.once, pytest.mark.timeout(400)]


@pytest.fixture
async def door(monkeypatch, tmp_path):
    async with serving() as door:
        monkeypatch.setenv("ZEEBE_REST_ADDRESS", door.address)
        monkeypatch.setenv("ZEEBE_POLL_WAIT", "0.5")
        monkeypatch.setenv("DATABASE_URL", f"sqlite+aiosqlite:///{tmp_path / 'shop.db'}")
        yield door


def recipe(heading, folder):
    """Runs the page's set-up and the block under this heading."""
    page, names = (ROOT / "docs/howto/events.md").read_text(), {"__name__": __name__}
    for part in page, page.partition(f"\n## {heading}")[2]:
        exec(re.search(r"```python\n(.*?)```", part, re.DOTALL)[1], names)
    viewer = create_engine(f"sqlite:///{folder / 'shop.db'}", poolclass=NullPool)
    allow_reads_at_any_time(viewer)
    names["store"].metadata.create_all(viewer)

    def count(condition):
        with viewer.connect() as connection:
            return connection.exec_driver_sql(f"SELECT count(*) FROM zeebe_outbox WHERE {condition}").scalar()

    return SimpleNamespace(**names, count=count)


async def test_kafka_gets_each_order_s_events_in_order(door, tmp_path, monkeypatch):
    orders = [f"A{number}" for number in range(10)]
    payments = service_task("record-payment", loop=multi_instance("=[1.5, 2.5, 3.5]", "amount", sequential=True))
    with brokers.kafka(tmp_path) as address:
        monkeypatch.setenv("KAFKA_SERVERS", address)
        shop = recipe("Kafka", tmp_path)
        async with running(shop.app), asyncio.timeout(120):
            async with shop.sessions.begin() as session:
                shop.store.outbox(session).emit({"text": "x" * 2_000_000}, type="huge")
            await shop.zeebe.client.deploy({"p.bpmn": process("p", payments)})
            for order in orders:
                await shop.zeebe.client.start_process("p", {"orderId": order})
            await until(lambda: shop.count("sent_at IS NOT NULL OR parked_at IS NOT NULL") == 31, within=120)
            consumer = aiokafka.AIOKafkaConsumer("orders", bootstrap_servers=address, auto_offset_reset="earliest")
            async with consumer:
                records = [await consumer.getone() for _ in range(30)]
            assert [row.name for row in await shop.store.parked()] == ["huge"]
    amounts = defaultdict(list)
    for record in records:
        event = json.loads(record.value)
        assert record.headers == (("content-type", b"application/cloudevents+json"),)
        assert (event["type"], event["schemaversion"], event["source"]) == ("com.example.order.paid", 2, "/shop/orders")
        assert record.key.decode() == event["subject"] == event["data"]["orderId"]
        amounts[event["subject"]].append(event["data"]["amount"])
    assert amounts == {order: [1.5, 2.5, 3.5] for order in orders}
    assert len({record.partition for record in records}) > 1


async def test_reply_to_a_rabbitmq_command_reaches_the_process(door, tmp_path, monkeypatch, caplog):
    model = process("p", service_task("book-shipment"), catch_event("booked", message("shipment-booked", "=orderId")))
    with brokers.rabbitmq(tmp_path) as url:
        monkeypatch.setenv("RABBITMQ_URL", url)
        shop = recipe("RabbitMQ", tmp_path)
        async with running(shop.app), await aio_pika.connect(url) as connection:
            channel = await connection.channel()

            async def ship(command):
                order = json.loads(command.body)["data"]["orderId"]
                for body in b"not JSON", json.dumps({"tracking_number": f"T-{order}"}).encode():
                    reply = aio_pika.Message(body, correlation_id=command.correlation_id, message_id=command.message_id)
                    await channel.default_exchange.publish(reply, command.reply_to)

            await shop.zeebe.client.deploy({"p.bpmn": model})
            for order in "A1", "A2":
                await shop.zeebe.client.start_process("p", {"orderId": order})
            await until(lambda: "was not sent, and is tried again" in caplog.text, within=60)  # No queue yet.
            await (await channel.declare_queue("shipping.commands", durable=True)).consume(ship, no_ack=True)
            instances = door.engine.instances.values()
            await until(lambda: all(each.state == "COMPLETED" for each in instances), within=60)
        async with await aio_pika.connect(url) as connection:
            replies = await (await connection.channel()).declare_queue("shop.replies", passive=True)
            assert replies.declaration_result.message_count == 0
    assert [each.variables["trackingNumber"] for each in instances] == ["T-A1", "T-A2"]
