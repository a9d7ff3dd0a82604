"""What the probes say."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Health:
    """The facts behind both probes. `reason` says what is wrong, and holds no address and no secret."""

    status: Literal["starting", "ok", "degraded", "draining", "failed", "stopped"]
    live: bool
    ready: bool
    reason: str | None = None
