"""What an HTTP status says of a call: not applied, refused for good, or unknown."""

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
_LONGEST_WAIT = 300


def problem_of(response: Response) -> dict[str, Any] | None:
    """The engine's account of an error. `None` where someone else answered, such as a proxy in HTML."""
    try:
        problem = json.loads(response.body)
    except (ValueError, RecursionError):
        return None
    return problem if isinstance(problem, dict) else None


def error_for(response: Response, title: str, detail: str, *, from_engine: bool) -> ZeebeError:
    """The meaning of a status that every engine and proxy shares."""
    status = response.status
    summary = f"{status} {title}".strip()
    if status == 429:
        return Backpressure(f"the engine is overloaded ({summary})", retry_after(response))
    # An ingress with no backend answers 404 too, and that must not pass for "the job is gone".
    if status < 400 or status in (407, 408) or (status == 404 and not from_engine):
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
    return min(max(wait, 0), _LONGEST_WAIT)
