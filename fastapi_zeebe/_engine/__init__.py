"""An in-memory Camunda 8 engine for development and tests, and its REST face.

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

`Gateway(engine, version="8.10.0")` speaks REST v2. It is an ASGI app, and
`await gateway.handle(method, target, content_type, body)` gives `(status, content type, body)` without HTTP. It fires
due timers on the running loop. `parked_polls` counts waiting polls, and drops within the command that gives one a
job; a poll whose caller has gone stays parked. `release_polls()` answers them all empty, and `close()` also cancels
the gateway's timers.
"""

from .engine import Engine
from .errors import AlreadyExists, InvalidArgument, InvalidState, NotFound, Rejection
from .records import (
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
from .rest.gateway import Gateway

__all__ = [
    "DEFAULT_TENANT",
    "AlreadyExists",
    "Definition",
    "Engine",
    "Gateway",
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
