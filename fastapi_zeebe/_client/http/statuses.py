"""What an HTTP status means for a call: it was not applied, it was refused, or its outcome is unknown."""

import json
import time
from email.utils import parsedate_to_datetime
from typing import Any

from fastapi_zeebe._model.errors import (
    Backpressure,
    Conflict,
    EngineRejected,
    EngineUnavailable,
    NotFound,
    OutcomeUnknown,
    Unauthorized,
    ZeebeError,
)
from fastapi_zeebe._model.protocols import Response

_REJECTIONS = {401: Unauthorized, 403: Unauthorized, 404: NotFound, 409: Conflict}
_MAX_RETRY_AFTER = 300


def problem_of(response: Response) -> dict[str, Any] | None:
    """The JSON object in an error's body. `None` if there is none, as when a proxy answers in HTML."""
    try:
        problem = json.loads(response.body)
    except (ValueError, RecursionError):
        return None
    return problem if isinstance(problem, dict) else None


def error_for(response: Response, title: str, detail: str, *, from_engine: bool) -> ZeebeError:
    """The error for a status, by the rules that hold for every engine and proxy."""
    status = response.status
    summary = f"{status} {title}".strip()
    if status == 429:
        return Backpressure(f"the engine is overloaded ({summary})", retry_after(response))
    # An ingress with no backend answers 404 too. From a proxy, neither that nor a 409 means that the job is lost.
    if status < 400 or status in (407, 408) or (status in (404, 409) and not from_engine):
        message = f"something other than the engine answered ({summary}): check rest_address"
        return EngineUnavailable(message, "not_the_engine")
    if status < 500:
        return rejection(status, title, detail)
    return OutcomeUnknown(f"the call may or may not have been applied ({summary})", status)


def rejection(status: int, title: str, detail: str) -> EngineRejected:
    detail = detail or ("the request is too large" if status == 413 else "")
    message = f"the engine refused the call ({f'{status} {title}'.strip()})" + (f": {detail}" if detail else "")
    return _REJECTIONS.get(status, EngineRejected)(message, status, title, detail)


def retry_after(response: Response) -> float:
    """The seconds that `Retry-After` asks for, which it may give as a number or a date."""
    text = (response.retry_after or "0").strip()
    try:
        wait = float(text) if text[:1].isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return 0
    return min(max(wait, 0), _MAX_RETRY_AFTER)
