"""An in-memory Camunda 8 engine for development and tests.

`Engine` is a synchronous state machine; use it from one thread, which is the event loop's once a gateway serves it.

- Commands: `deploy`, `create_instance`, `complete_job`, `complete_user_task`, `resolve_incident` and so on. Each runs
  until all tokens wait, and raises a `Rejection` if it is refused. Keys are integers here, and strings over REST.
- Time is real time plus an offset: `now()`, `advance(ms)`, `next_due()`, `pin_clock(ms)`, `reset_clock()`.
- State, in mappings by key and in order of creation, ended records included: `definitions` (`.id`, `.version`, `.xml`,
  `.element_ids`, `.flow_ids`), `instances` (`.state`, `.variables`, `.active_elements`, `.history`, `.incidents`,
  `.active_incidents`, `.jobs`, `.user_tasks`), `jobs` (`.state`, `.retries`, `.deliveries`, `.lease_token`, and
  `.report`: the last completion, failure or error), `incidents` and `user_tasks`. See `records.py`.
- For tests: `create_job(type, variables, ...)` makes a job with no model, `expire_job(key)` takes a lease away, and
  `answer_jobs(type, callback)` has jobs answered at once. `observers` are called after each command.
"""

from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.engine.errors import (
    AlreadyExists,
    DeploymentRefused,
    InvalidArgument,
    InvalidState,
    NotFound,
    Rejection,
)
from fastapi_zeebe._embedded.engine.records import (
    DEFAULT_TENANT,
    Definition,
    HistoryEntry,
    Incident,
    Instance,
    Job,
    JobState,
    Report,
    Transition,
    UserTask,
)

__all__ = [
    "DEFAULT_TENANT",
    "AlreadyExists",
    "Definition",
    "DeploymentRefused",
    "Engine",
    "HistoryEntry",
    "Incident",
    "Instance",
    "InvalidArgument",
    "InvalidState",
    "Job",
    "JobState",
    "NotFound",
    "Rejection",
    "Report",
    "Transition",
    "UserTask",
]
