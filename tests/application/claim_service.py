"""An insurance-claim service that uses only what the manual shows: uploads, an inbox, a status page and a migration."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated

from fastapi import Depends, FastAPI, Form, HTTPException, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from fastapi_zeebe import (
    Document,
    Incident,
    JobRouter,
    Page,
    ProcessStatus,
    UserTaskRow,
    Zeebe,
    ZeebeClient,
    get_client,
)

Client = Annotated[ZeebeClient, Depends(get_client)]


class Claim(BaseModel):
    claim_id: str
    amount: Decimal
    photo: Document


class Score(BaseModel):
    urgency: int


class Findings(BaseModel):
    photo_bytes: int
    urgency: int


class Review(Claim, Findings):
    pass


class Verdict(BaseModel):
    approved: bool


class Settled(BaseModel):
    paid_out: Decimal


class Bank:
    is_open = True


jobs = JobRouter()
claims = jobs.process("claim", input=Claim)
settled = jobs.message("payout-settled", Settled)
scoring = jobs.decision("claim-score", input=Claim, result=Score)


@jobs.job("inspect")
async def inspect(claim_id: str, amount: Decimal, photo: Document, client: Client) -> Findings:
    score = await client.evaluate_decision(scoring, Claim(claim_id=claim_id, amount=amount, photo=photo))
    return Findings(photo_bytes=len(await client.read_document(photo)), urgency=score.urgency)


@jobs.job("pay-out")
def pay_out(bank: Annotated[Bank, Depends()]) -> None:
    if not bank.is_open:
        raise Incident("the bank is closed")


async def adjusters_task(key: str, client: Client) -> UserTaskRow:
    task = await client.get_user_task(key)
    if "adjusters" not in task.candidate_groups:
        raise HTTPException(404)
    return task


Task = Annotated[UserTaskRow, Depends(adjusters_task)]


def make_app(**settings) -> FastAPI:
    zeebe = Zeebe(**settings)
    zeebe.include_jobs(jobs)
    app = FastAPI()
    app.include_router(zeebe.router)

    @app.post("/claims")
    async def file_claim(
        claim_id: Annotated[str, Form()], amount: Annotated[Decimal, Form()], photo: UploadFile, client: Client
    ) -> str:
        claim = Claim(claim_id=claim_id, amount=amount, photo=await client.upload_document(photo))
        return (await client.start_process(claims, claim, business_id=claim_id)).key

    @app.get("/claims/{key}")
    async def status(key: str, client: Client) -> ProcessStatus[Claim]:
        return await client.get_process(key, model=Claim)

    @app.get("/claims/{key}/photo")
    async def photo(claim: Annotated[ProcessStatus[Claim], Depends(status)], client: Client) -> StreamingResponse:
        document = claim.variables.photo
        return StreamingResponse(await client.stream_document(document), headers=document.download_headers)

    @app.get("/tasks")
    async def inbox(client: Client, after: str | None = None) -> Page[UserTaskRow]:
        tasks = client.search_user_tasks(candidate_group="adjusters", state="CREATED", sort="-priority")
        return await tasks.page(limit=2, after=after)

    @app.get("/tasks/{key}")
    async def show(task: Task, client: Client) -> dict:
        form = await client.get_user_task_form(task.key)
        return {"form": form.schema, "data": await client.get_user_task_variables(task.key, model=Review)}

    @app.post("/tasks/{key}/claim", status_code=204)
    def claim(task: Task, user: str, due: datetime, client: Client) -> None:
        client.sync.assign_user_task(task.key, user)
        client.sync.update_user_task(task.key, due_date=due)

    @app.post("/tasks/{key}/completion", status_code=204)
    async def complete(task: Task, verdict: Verdict, client: Client) -> None:
        await client.complete_user_task(task.key, verdict)

    @app.post("/bank/{claim_id}", status_code=204)
    async def bank_webhook(claim_id: str, payment: Settled, client: Client) -> None:
        await client.publish_message(settled, claim_id, payment)

    @app.post("/operations/upgrade")
    async def upgrade(model: UploadFile, client: Client) -> int:
        [new] = (await client.deploy({"claim.bpmn": await model.read()})).processes
        tasks = [
            task async for task in client.search_user_tasks(process_id=claims, element_id="review", state="CREATED")
        ]
        for task in tasks:
            await client.migrate_process(
                task.process_instance_key, version=new.version, mapping={"review": "second-review"}
            )
        return len(tasks)

    @app.post("/operations/claims/{key}/fast-track", status_code=204)
    async def fast_track(key: str, client: Client) -> None:
        await client.modify_process(key, activate=["pay-out"], terminate=["second-review"])

    @app.post("/operations/retry-payouts")
    async def retry_payouts(client: Client) -> int:
        return await client.resolve_incidents(job_type="pay-out")

    return app
