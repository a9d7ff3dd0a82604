"""What users write. Type checkers read this file; a line marked as an error must be one."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, assert_type

from fastapi import Depends, FastAPI
from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker

from fastapi_zeebe import (
    Backoff,
    BpmnError,
    CircuitBreaker,
    Defer,
    Job,
    JobRouter,
    ProcessInstance,
    RateLimit,
    Snooze,
    TaskHeader,
    UserTask,
    UserTaskResult,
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
    assert_type(next(client.sync.search_process_instances(state="ACTIVE")), ProcessInstance)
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


zeebe.include_jobs(payments)
zeebe.resume("charge")
zeebe.job("typo", concurrency="8")  # type: ignore[arg-type]
zeebe.job("typo", timeout=8)  # type: ignore[call-arg]


def in_a_test() -> None:
    with Harness(app) as h:
        assert_type(h.run_job("charge", {"orderId": "1"}).error_code, str | None)
        h.advance(timedelta(days=2))
        h.instance(h.client.start_process("order").key).assert_completed().assert_passed("ship")


async def in_an_async_test() -> None:
    async with AsyncHarness(app) as h:
        assert_type((await h.run_job("charge")).retries, int)
