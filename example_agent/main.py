"""The support service. It has no authentication: a real one takes the customer and the approver from a login."""

from pathlib import Path
from typing import Annotated

from fastapi import Body, Depends, FastAPI
from pydantic import BaseModel

from example_agent.jobs import jobs
from fastapi_zeebe import Zeebe, ZeebeClient, get_client


class Question(BaseModel):
    customer: str
    question: str


class Answer(BaseModel):
    answer: str | None = None


class Refund(BaseModel):
    customer: str
    order_id: str
    reason: str


zeebe = Zeebe(deploy=[Path(__file__).with_name("support.bpmn")])
zeebe.include_jobs(jobs)
support = zeebe.process("support", input=Question)

app = FastAPI(title="Support")
app.include_router(zeebe.router)
Client = Annotated[ZeebeClient, Depends(get_client)]


@app.post("/questions")
async def ask(question: Question, client: Client) -> dict[str, str]:
    return {"key": (await client.start_process(support, question)).key}


@app.get("/questions/{key}")
async def read_answer(key: str, client: Client) -> Answer:
    return (await client.get_process(key, model=Answer)).variables


@app.get("/refunds")
async def list_refunds(client: Client) -> dict[str, Refund]:
    """The refunds that wait for a person, by their task's key."""
    tasks = await client.search_user_tasks(element_id="refund", state="CREATED").page(limit=20)
    return {task.key: await client.get_user_task_variables(task.key, model=Refund) for task in tasks.items}


@app.post("/refunds/{key}", status_code=204)
async def decide_refund(key: str, approved: Annotated[bool, Body(embed=True)], client: Client) -> None:
    await client.complete_user_task(key, {"approved": approved})
