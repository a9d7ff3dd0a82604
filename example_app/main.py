"""The order service: `uvicorn example_app.main:app`. `ZEEBE_REST_ADDRESS` says where its engine is."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import Depends, FastAPI

from example_app import database, telemetry, workflow
from example_app.jobs import fulfilment, stock
from example_app.routes import approvals, orders, payments
from example_app.security import require_admin
from example_app.settings import Settings
from fastapi_zeebe import Zeebe, ZeebeSettings

# With ZEEBE_API=camunda7, the same handlers run Camunda 7's model of the process.
MODELS = Path(__file__).parent / "processes" / ZeebeSettings().api

zeebe = Zeebe(
    deploy=sorted(MODELS.glob("*.bpmn")),
    tracer_provider=telemetry.tracer_provider,
    meter_provider=telemetry.meter_provider,
)
zeebe.include_jobs(workflow.handles)
zeebe.include_jobs(stock.jobs)
zeebe.include_jobs(fulfilment.jobs)
database.store.bind(zeebe, database.sessions)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Settings]]:
    """Workers and the relay start after this has begun, and have drained before it ends."""
    settings = Settings()
    async with database.connected(settings.database_url.get_secret_value()):
        yield {"settings": settings}
    # Uvicorn ends by raising the signal again, so no exit hook would send the last spans.
    telemetry.tracer_provider.force_flush()


app = FastAPI(title="Orders", lifespan=lifespan)
app.include_router(orders.router)
app.include_router(payments.router)
app.include_router(approvals.router)
app.include_router(zeebe.router)
app.include_router(zeebe.admin_router(dependencies=[Depends(require_admin)], prefix="/admin"))
app.include_router(database.store.admin_router(dependencies=[Depends(require_admin)], prefix="/admin/outbox"))
telemetry.instrument(app)
