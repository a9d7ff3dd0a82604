"""An app whose handlers run in processes, for real servers to run."""

from fastapi_zeebe import Job, Zeebe
from tests.handlers import process_jobs
from tests.support.running import app_with

zeebe = Zeebe(poll_wait=0.3, drain_timeout=60)
app = app_with(zeebe)


@zeebe.job("wait", executor="process")
def wait(folder: str, job: Job):
    process_jobs.wait(folder, job)


zeebe.job("hold-the-gil", executor="process")(process_jobs.hold_the_gil)
