"""What users write. Type checkers read this file; a line marked as an error must be one."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, assert_type

from fastapi import Depends, FastAPI, UploadFile
from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker

from fastapi_zeebe import (
    Backoff,
    BpmnError,
    CircuitBreaker,
    Decision,
    Defer,
    Document,
    Job,
    JobRouter,
    Page,
    ProcessInstance,
    ProcessInstanceRow,
    ProcessStatus,
    RateLimit,
    Snooze,
    TaskHeader,
    UserTask,
    UserTaskResult,
    UserTaskRow,
    Variable,
    Zeebe,
    ZeebeClient,
    current_job,
    get_client,
)
from fastapi_zeebe.sql import SqlStore
from fastapi_zeebe.testing import AsyncHarness, Harness

sessions: async_sessionmaker[AsyncSession] = async_sessionmaker()


async def get_session() -> AsyncIterator[AsyncSession]:
    async with sessions() as session:
        yield session


zeebe = Zeebe(deploy=["processes/*.bpmn"], drain_timeout=timedelta(seconds=10))
payments = JobRouter(dependencies=[Depends(get_session)], concurrency=4)
store = SqlStore(session=get_session)
store.bind(zeebe, sessions)
app = FastAPI()
app.include_router(zeebe.router)
app.include_router(zeebe.admin_router(dependencies=[Depends(get_session)]), prefix="/jobs")

Client = Annotated[ZeebeClient, Depends(get_client)]
Session = Annotated[AsyncSession, Depends(get_session)]


class Receipt(BaseModel):
    paid: bool


@payments.job("charge", rate_limit=RateLimit("9/minute", per_tenant=True), breaker=CircuitBreaker(5, 30))
@store.once(key="order_id")
async def charge(order_id: str, amount: Annotated[Decimal, Variable("total")], job: Job) -> Receipt:
    assert_type(job.idempotency_key, str)
    assert_type(current_job(), Job | None)
    if amount > 100:
        raise BpmnError("DECLINED", variables={"orderId": order_id})
    return Receipt(paid=True)


@zeebe.job("ship", max_runtime=timedelta(minutes=1), backoff=Backoff(initial=1))
def ship(carrier: Annotated[str, TaskHeader("carrier")], client: Client) -> Defer:
    assert_type(client.sync.start_process("label", {"carrier": carrier}, business_id="1"), ProcessInstance)
    assert_type(next(client.sync.search_process_instances(state="ACTIVE")), ProcessInstanceRow)
    client.sync.start_process(1)  # type: ignore[arg-type]
    return Defer(timedelta(hours=1))


@zeebe.task_listener("check")
async def check(task: UserTask) -> UserTaskResult | None:
    return None if task.assignee else UserTaskResult.deny("assign it first")


@zeebe.exception_handler(TimeoutError)
def snooze(job: Job, error: TimeoutError) -> Snooze:
    return Snooze(60)


@zeebe.middleware
async def around(job: Job, call_next: Callable[[Job], Awaitable[Any]]) -> Any:
    return await call_next(job)


@app.post("/orders")
async def place(client: Client, session: Session, job: Job) -> None:
    store.outbox(session).start_process("order", {"a": 1}, business_id="1")
    assert_type(await client.for_tenant("a").start_process_and_wait("order"), ProcessInstance)
    assert_type(await client.start_process_and_wait("order", result_model=Receipt), Receipt)
    assert_type(await charge("1", Decimal(1), job), Receipt)
    await zeebe.pause("charge")


class Order(BaseModel):
    order_id: str


orders = zeebe.process("order", input=Order, result=Receipt)
labels = payments.process("label", input=Order)
paid = zeebe.message("paid", Receipt)
rating = zeebe.decision("rating", input=Order, result=list[int])
untyped = zeebe.decision("untyped")


async def with_handles(client: Client, session: Session, order: Order, receipt: Receipt) -> None:
    assert_type(await client.start_process(orders, order, business_id="1"), ProcessInstance)
    assert_type(await client.start_process_and_wait(orders, order), Receipt)
    assert_type(await client.start_process_and_wait(labels, order), ProcessInstance)
    assert_type(client.sync.start_process_and_wait(orders, order), Receipt)
    assert_type(client.sync.start_process_and_wait("order", {"a": 1}), ProcessInstance)
    assert_type(await client.evaluate_decision(rating, order), list[int])
    assert_type(await client.evaluate_decision(untyped, {"a": 1}), Decision)
    assert_type(await client.evaluate_decision("rating", {"a": 1}), Decision)
    assert_type(client.sync.evaluate_decision("rating"), Decision)
    await client.publish_message(paid, "1", receipt)
    store.outbox(session).start_process(orders, order)
    store.outbox(session).publish_message(paid, "1", receipt)

    await client.start_process(orders, receipt)  # type: ignore[misc]
    await client.start_process(orders, {"orderId": "1"})  # type: ignore[misc]
    await client.start_process(paid, receipt)  # type: ignore[arg-type]
    await client.start_process_and_wait(orders, receipt)  # type: ignore[misc]
    await client.publish_message(paid, "1", order)  # type: ignore[misc]
    await client.evaluate_decision(rating, receipt)  # type: ignore[misc]
    client.sync.start_process(orders, receipt)  # type: ignore[misc]
    store.outbox(session).start_process(orders, receipt)  # type: ignore[misc]
    store.outbox(session).publish_message(paid, "1", order)  # type: ignore[misc]


async def with_rows(client: Client, photo: UploadFile) -> None:
    tasks = client.search_user_tasks(candidate_group="sales", sort="-priority")
    assert_type(await tasks.page(limit=20), Page[UserTaskRow])
    assert_type(await tasks.first(wait=5), UserTaskRow | None)
    assert_type(client.sync.search_user_tasks().page().items, list[UserTaskRow])
    async for task in tasks:
        assert_type(task.due_date, datetime | None)
        _ = task.asignee  # type: ignore[attr-defined]
        await client.update_user_task(task.key, due_date=None, priority=80)
        await client.update_user_task(task.key, prority=80)  # type: ignore[call-arg]
    assert_type(await client.get_process("1", model=Order), ProcessStatus[Order])
    assert_type((await client.get_process("1")).variables, dict[str, Any])
    assert_type(client.sync.get_user_task_variables("1", model=Order), Order)
    assert_type(client.sync.get_user_task_variables("1"), dict[str, Any])
    assert_type(await client.upload_document(photo), Document)
    with open("photo.png", "rb") as file:  # noqa: ASYNC230
        assert_type(await client.read_document(await client.upload_document(file)), bytes)


zeebe.include_jobs(payments)
zeebe.resume("charge")
zeebe.job("typo", concurrency="8")  # type: ignore[arg-type]
zeebe.job("typo", timeout=8)  # type: ignore[call-arg]
Zeebe(concurency=3)  # type: ignore[call-arg]
Zeebe(api="camunda9")  # type: ignore[arg-type]
ZeebeClient(rest_adress="embedded")  # type: ignore[call-arg]
ZeebeClient(client_secret="text", request_timeout=timedelta(seconds=1), env_file="credentials.txt")
Harness(app, concurency=3)  # type: ignore[call-arg]


def in_a_test() -> None:
    with Harness(app) as h:
        assert_type(h.run_job("charge", {"orderId": "1"}).error_code, str | None)
        h.advance(timedelta(days=2))
        h.instance(h.client.start_process("order").key).assert_completed().assert_passed("ship")


async def in_an_async_test() -> None:
    async with AsyncHarness(app) as h:
        assert_type((await h.run_job("charge")).retries, int)
