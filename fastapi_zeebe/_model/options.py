"""The options of a job type, and the small objects that some of them take."""

import random
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import Annotated, Any, Literal, TypedDict, TypeVar

from pydantic import (
    AfterValidator,
    AllowInfNan,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    TypeAdapter,
    ValidationError,
)

from fastapi_zeebe._model.clock import Duration, seconds
from fastapi_zeebe._model.errors import ConfigurationError

_Model = TypeVar("_Model", bound=BaseModel)

_RATE = re.compile(r"\s*(\d+)\s*(?:/|per)\s*(\d+)?\s*(second|minute|hour|day)s?\s*", re.IGNORECASE)
_UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}


@dataclass(frozen=True)
class Backoff:
    """The delay before a retry: `initial`, times `factor` for each earlier failure, up to `max`.

    Up to a fifth is taken off at random, so that jobs that failed together do not return together.

    Raises:
        ConfigurationError: A duration is negative, or `factor` is below 1.
    """

    initial: Duration = 5.0
    factor: float = 3.0
    max: Duration = 600.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "initial", seconds(self.initial, "Backoff's initial"))
        object.__setattr__(self, "max", seconds(self.max, "Backoff's max"))
        if not self.factor >= 1:
            raise ConfigurationError("Backoff's factor must be 1 or more")

    def delay(self, failures: int) -> float:
        """Seconds to wait before the next attempt, given how many failures came before the latest one."""
        initial, limit = seconds(self.initial, "initial"), seconds(self.max, "max")
        try:
            delay = min(initial * float(self.factor) ** failures, limit)
        except OverflowError:
            delay = limit if initial else 0
        return delay * random.uniform(0.8, 1)


@dataclass(frozen=True)
class RateLimit:
    """A limit on how many jobs start in any window of time, such as `"100/minute"` or `"10/5 seconds"`.

    With `per_tenant`, each tenant has the whole rate to itself.

    Raises:
        ConfigurationError: `rate` is not of that form.
    """

    rate: str
    _: KW_ONLY
    per_tenant: bool = False
    count: int = field(init=False, repr=False)
    window: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        match = _RATE.fullmatch(self.rate)
        if not match or not int(match[1]) or not int(match[2] or 1):
            raise ConfigurationError(f"{self.rate!r} is not a rate such as '100/minute' or '10/5 seconds'")
        object.__setattr__(self, "count", int(match[1]))
        object.__setattr__(self, "window", int(match[2] or 1) * _UNIT_SECONDS[match[3].lower()])


@dataclass(frozen=True, eq=False)
class CircuitBreaker:
    """A circuit breaker, which stops taking jobs while a service that they need is down.

    After `failures` failed runs in a row, no job is activated for `reset_after`. Then one job is tried. Job types that
    are given the same object open and close together.

    Raises:
        ConfigurationError: `failures` is below 1, or `reset_after` is negative.
    """

    failures: int = 5
    reset_after: Duration = 30.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "reset_after", seconds(self.reset_after, "CircuitBreaker's reset_after"))
        if self.failures < 1:
            raise ConfigurationError("CircuitBreaker's failures must be 1 or more")


def _to_seconds(value: Any) -> Any:
    if isinstance(value, str) and value.upper().startswith("P"):
        value = TypeAdapter(timedelta).validate_python(value.upper())
    return value.total_seconds() if isinstance(value, timedelta) else value


def _split_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _check_tenant(tenant: str) -> str:
    if not re.fullmatch(r"<default>|[\w.-]+", tenant):
        raise ValueError("a tenant id has only letters, digits, '_', '.' and '-'")
    return tenant


Seconds = Annotated[NonNegativeFloat, AllowInfNan(False), BeforeValidator(_to_seconds)]
PositiveSeconds = Annotated[PositiveFloat, AllowInfNan(False), BeforeValidator(_to_seconds)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
Tenant = Annotated[str, AfterValidator(_check_tenant)]
Tenants = Annotated[tuple[Tenant, ...], BeforeValidator(_split_commas)]
_Rate = Annotated[RateLimit, BeforeValidator(lambda value: {"rate": value} if isinstance(value, str) else value)]


class JobDefaults(BaseModel):
    """The options that have an app-wide default."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True)

    concurrency: int = Field(default=32, ge=1)
    max_runtime: PositiveSeconds = 300
    lease: PositiveSeconds = 60
    backoff: Backoff = Backoff()
    rate_limit: _Rate | None = None
    breaker: CircuitBreaker | None = None
    serialize_by: str | None = None
    tenants: Tenants = ()
    enabled: bool | Callable[[], Awaitable[bool]] = True
    errors: Names = ()
    fetch_variables: Literal["all"] | Names = Field(default=(), union_mode="left_to_right")
    use_priority: bool = False
    streaming: bool = False


class JobOptions(JobDefaults):
    """All the options of one job type."""

    result: str | None = Field(default=None, min_length=1)
    executor: Literal["auto", "process"] = "auto"


class JobDefaultKeywords(TypedDict, total=False):
    """`JobDefaults` as keywords, for type checkers."""

    concurrency: int
    max_runtime: Duration
    lease: Duration
    backoff: Backoff
    rate_limit: str | RateLimit | None
    breaker: CircuitBreaker | None
    serialize_by: str | None
    tenants: Sequence[str]
    enabled: bool | Callable[[], Awaitable[bool]]
    errors: Sequence[str]
    fetch_variables: Literal["all"] | Sequence[str]
    use_priority: bool
    streaming: bool


class JobKeywords(JobDefaultKeywords, total=False):
    """The options of `job(...)`, for type checkers."""

    result: str | None
    executor: Literal["auto", "process"]


def materialise_iterators(given: Mapping[str, Any]) -> dict[str, Any]:
    """Turn iterators such as `Path.glob(...)` into lists, since options are read more than once."""
    return {name: list(value) if isinstance(value, Iterator) else value for name, value in given.items()}


def build(model: type[_Model], given: Mapping[str, Any], describe: Callable[[str], str]) -> _Model:
    """Validate options or settings. The error says what is wrong and where it was set, and shows no value."""
    if "timeout" in given:
        raise ConfigurationError(
            f"{describe('timeout')} means different things in other clients: use max_runtime for how long a "
            "handler may run, or lease for how long the engine holds a job between renewals"
        )
    try:
        return model(**given)
    except ValidationError as error:
        problems: dict[object, str] = {}
        for problem in error.errors():
            name, *inner = problem["loc"] or ("",)
            reason = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                reason = "there is no such name" + suggestion(str(name), list(model.model_fields))
            part = "".join(f" ({part})" for part in inner[:1] if str(part).isidentifier())
            problems.setdefault(name, f"{describe(str(name))}{part}: {reason}" if name else reason)
        raise ConfigurationError("; ".join(problems.values())) from None


def suggestion(name: str, known: Sequence[str]) -> str:
    """The end of an error message that offers the closest known name, or nothing if none is close."""
    from difflib import get_close_matches

    return "".join(f"; did you mean {match!r}?" for match in get_close_matches(name, known, n=1))
