"""What tests of the worker ask of an app and of the engine's jobs."""

from fastapi_zeebe import Job
from tests.support.running import app_with, until


def app_with_route(zeebe):
    app = app_with(zeebe)

    @app.get("/ping")
    def ping():
        return "pong"

    return app


def record_runs(zeebe, job_type="work", gate=None, **options):
    """Adds a handler, which waits for the event `gate` if there is one. Gives the keys of its runs as they start."""
    runs = []

    @zeebe.job(job_type, **options)
    async def work(job: Job):
        runs.append(int(job.key))
        if gate is not None:
            await gate.wait()
        return {"done": True}

    return runs


async def completed(*jobs, within=30):
    await until(lambda: all(job.state == "COMPLETED" for job in jobs), within)


async def counted(zeebe, name, count=1):
    await until(lambda: zeebe.job_types()[0].counts[name] >= count, 30)


async def probes(http):
    """The statuses of liveness and readiness, and the word for the state."""
    live, ready = await http.get("/health/live"), await http.get("/health/ready")
    return live.status_code, ready.status_code, ready.json()["status"]


async def in_state(zeebe, status):
    await until(lambda: zeebe.health().status == status, 30)
