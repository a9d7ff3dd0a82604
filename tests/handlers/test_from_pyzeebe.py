"""A typical pyzeebe app, ported by docs/howto/moving-from-other-clients.md. Comments show what it had before."""

from typing import Annotated, Any

import pytest
from fastapi import Depends

from fastapi_zeebe import Backoff, BpmnError, Job, JobRouter, Retry, TaskHeader, Variables, Zeebe
from fastapi_zeebe.testing import Harness
from tests.support.bpmn import process, service_task
from tests.support.running import app_with

ORDER = {"order_id": "A1", "quantity": 2, "country": "DE", "dry_run": True}
MODEL = process(
    "order",
    service_task("reserve", type="reserve"),
    service_task("charge", type="charge", headers={"currency": "EUR"}),
    service_task("notify", type="notify"),
    service_task("archive", type="archive"),
)


def ported_app(audit, gateway_failures=0):
    # worker = ZeebeWorker(channel, after=[audit_result], exception_handler=on_error); router = ZeebeTaskRouter()
    zeebe, router = Zeebe(variable_case="preserve", backoff=Backoff(initial=0)), JobRouter()
    failures = [ConnectionError()] * gateway_failures

    # async def add_region(job): job.variables["region"] = ...; return job
    def get_region(country: str):
        return "EU" if country == "DE" else "world"

    # async def audit_result(job): audit.append((job.type, job.task_result)); return job
    @zeebe.middleware
    async def audit_result(job, call_next):
        audit.append((job.type, result := await call_next(job)))
        return result

    # async def on_error(error, job, controller): await controller.set_failure_status("the gateway is down")
    @zeebe.exception_handler(ConnectionError)
    def on_error(job, error):
        return Retry("the gateway is down")

    # @router.task("reserve", before=[add_region], single_value=True, variable_name="reservation", timeout_ms=30000)
    @router.job("reserve", result="reservation", max_runtime=30)
    def reserve(order_id: str, quantity: int, region: Annotated[str, Depends(get_region)]) -> str:
        if quantity > 100:
            raise BpmnError("OUT_OF_STOCK")  # BusinessError("OUT_OF_STOCK")
        return f"{region}-{order_id}"

    # @router.task("charge", max_running_jobs=4); def charge(job: Job, quantity: int): job.custom_headers["currency"]
    @router.job("charge", concurrency=4)
    async def charge(quantity: int, currency: Annotated[str, TaskHeader("currency")]):
        if failures:
            raise failures.pop()
        return {"total_due": f"{quantity * 5} {currency}"}

    # @router.task("notify"); def notify(job: Job): send(**job.variables)
    @router.job("notify", fetch_variables="all")
    def notify(job: Job):
        return {"notified": not dict(**job.variables)["dry_run"]}

    # @router.task("archive"); def archive(**kwargs)
    @router.job("archive")
    def archive(kwargs: Annotated[dict[str, Any], Variables()]):
        return {"archived": len(kwargs)}

    zeebe.include_jobs(router)  # worker.include_router(router)
    return app_with(zeebe)


@pytest.mark.parametrize("quantity", [2, "2"])
def test_the_ported_app_runs_an_order_through_an_outage(quantity):
    audit = []
    with Harness(ported_app(audit, gateway_failures=2), deploy=MODEL) as h:
        # await client.run_process("order", ORDER)
        h.instance(h.client.start_process("order", ORDER | {"quantity": quantity}).key).assert_completed()
    assert audit == [
        ("reserve", {"reservation": "EU-A1"}),
        ("charge", {"total_due": "10 EUR"}),
        ("notify", {"notified": False}),
        ("archive", {"archived": 7}),
    ]


def test_its_errors_and_wrong_hints_end_as_the_guide_says():
    with Harness(ported_app([])) as h:
        assert h.run_job("reserve", ORDER | {"quantity": 101}).error_code == "OUT_OF_STOCK"
        for order_id in (1, None):
            outcome = h.run_job("reserve", ORDER | {"order_id": order_id})
            assert (outcome.retries, outcome.message) == (0, "variable 'order_id' is not valid (string_type)")
