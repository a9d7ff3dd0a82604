"""Dates, times and durations: reading, writing and moving them as `java.time` does.

A date is a `date`, a date and time a naive or aware `datetime`, a local time a `time`, a days and time duration a
`timedelta`. `Period` and `ZonedTime` are the types that Python lacks. Text that does not parse raises `ValueError`.
"""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

_Day = TypeVar("_Day", bound=date)

_DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_ZONE = r"(?P<offset>Z|[+-]\d\d:\d\d)?(?:@(?P<zone>.+)|(?<=[Z\d])\[(?P<region>.+)\])?"
_YEARS_MONTHS = r"(-?)P(?=.)(?:(-?\d+)Y)?(?:(-?\d+)M)?"
_DAYS_TIME = r"(-?)P(?=.)(?:(-?\d+)D)?(?:T(?=.)(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?\d+)(?:[.,](\d{0,9}))?S)?)?"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_OFFSET = timedelta(hours=18)


@dataclass(frozen=True, order=True, slots=True)
class Period:
    """A years and months duration."""

    months: int

    def __post_init__(self) -> None:
        if abs(self.months) >= 12 * 2**31:
            raise OverflowError


@dataclass(frozen=True, slots=True)
class ZonedTime:
    """A time of day with an offset. Python's `time` has no offset when its zone is a region."""

    clock: time
    offset: timedelta
    region: str | None = None

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.region) if self.region else timezone(self.offset)

    @property
    def since_utc_midnight(self) -> timedelta:
        return since_midnight(self.clock) - self.offset


def _match(pattern: str, text: str) -> re.Match[str]:
    found = re.fullmatch(pattern, text, re.ASCII)
    if not found:
        raise ValueError
    return found


def fixed_zone(offset: timedelta) -> timezone:
    if abs(offset) > _MAX_OFFSET:
        raise ValueError
    return timezone(offset)


def parse_zone(text: str) -> tzinfo:
    if text == "Z":
        return UTC
    if found := re.fullmatch(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?", text):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return fixed_zone(-offset if found[1] == "-" else offset)
    try:
        return ZoneInfo(_match(r"[A-Za-z][\w+/-]{1,60}", text)[0])
    except (KeyError, OSError):
        raise ValueError from None


def parse_date(text: str) -> date:
    return date.fromisoformat(_match(_DATE, text)[0])


def parse_time(text: str) -> time | ZonedTime:
    found = _match(rf"T?(?P<clock>{_CLOCK}){_ZONE}", text)
    clock = time.fromisoformat(found["clock"])
    if found["offset"] and found["zone"]:
        raise ValueError
    if not (name := found["offset"] or found["zone"]):
        return clock
    today = datetime.now(parse_zone(name))
    standard_offset = offset_of(today) - (today.dst() or timedelta())
    return ZonedTime(clock, standard_offset, region_of(today))


def parse_date_time(text: str) -> datetime:
    found = _match(rf"(?P<local>{_DATE}(?:T{_CLOCK})?){_ZONE}", text)
    if found["offset"] and found["zone"]:
        raise ValueError
    day, is_end_of_day = re.subn(r"T24:00(:00(\.0+)?)?$", "", found["local"])
    moment = datetime.fromisoformat(day) + timedelta(days=is_end_of_day)
    zones = [parse_zone(name) for name in found.group("offset", "zone", "region") if name]
    if not zones:
        return moment
    if "T" not in found["local"]:
        raise ValueError
    return in_zone(moment, zones[0]).astimezone(zones[-1])


def parse_duration(text: str) -> Period | timedelta:
    if found := re.fullmatch(_YEARS_MONTHS, text, re.ASCII):
        months = int(found[2] or 0) * 12 + int(found[3] or 0)
        return Period(-months if found[1] else months)
    sign, days, hours, minutes, seconds, fraction = _match(_DAYS_TIME, text).groups("")
    microseconds = int(fraction.ljust(6, "0")[:6]) * (-1 if seconds.startswith("-") else 1)
    span = timedelta(int(days or 0), int(seconds or 0), microseconds, minutes=int(minutes or 0), hours=int(hours or 0))
    return -span if sign else span


def parse_literal(text: str) -> Any:
    """The value of `@"text"`."""
    if text.lstrip("-").startswith("P"):
        return parse_duration(text)
    if re.match(_DATE, text):
        return parse_date_time(text) if "T" in text else parse_date(text)
    return parse_time(text)


def offset_of(moment: datetime) -> timedelta:
    return moment.utcoffset() or timedelta()


def region_of(moment: datetime) -> str | None:
    return moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None


def since_epoch(moment: datetime) -> timedelta:
    """The elapsed time since 1970. Python itself compares two moments of one zone by their wall clocks."""
    return moment - _EPOCH


def since_midnight(clock: time) -> timedelta:
    return datetime.combine(date.min, clock) - datetime.min


def in_zone(local: datetime, zone: tzinfo | None) -> datetime:
    """Give a local time a zone. A time that the start of summer time skips moves forward by the gap."""
    moment = local.replace(tzinfo=zone)
    return moment.astimezone(UTC).astimezone(zone) if isinstance(zone, ZoneInfo) else moment


def add_months(day: _Day, months: int) -> _Day:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    moved = day.replace(year=year, month=month + 1, day=min(day.day, monthrange(year, month + 1)[1]))
    return in_zone(moved, moved.tzinfo) if isinstance(moved, datetime) else moved  # type: ignore[return-value]


def add_elapsed(moment: datetime, span: timedelta) -> datetime:
    if isinstance(moment.tzinfo, ZoneInfo):
        return (moment.astimezone(UTC) + span).astimezone(moment.tzinfo)
    return moment + span


def add_to_clock(clock: time, span: timedelta) -> time:
    return (datetime.min + (since_midnight(clock) + span) % timedelta(days=1)).time()


def period_parts(period: Period) -> tuple[int, int]:
    """Years and months, each with the period's sign."""
    years, months = divmod(abs(period.months), 12)
    return (-years, -months) if period.months < 0 else (years, months)


def duration_parts(span: timedelta) -> tuple[int, int, int, int]:
    """Days, hours, minutes and whole seconds, each with the duration's sign."""
    sign, size = -1 if span < timedelta() else 1, abs(span)
    return sign * size.days, sign * (size.seconds // 3600), sign * (size.seconds // 60 % 60), sign * (size.seconds % 60)


def _units(amounts: tuple[object, ...], letters: str) -> str:
    return "".join(f"{amount}{letter}" for amount, letter in zip(amounts, letters, strict=True) if amount)


def _local_text(value: time | datetime) -> str:
    text = value.replace(tzinfo=None).isoformat()
    return text.rstrip("0") if value.microsecond else text


def _offset_text(offset: timedelta) -> str:
    return timezone(offset).tzname(None).removeprefix("UTC") or "Z"


def feel_text(value: Any) -> str:
    """As `string()` writes it."""
    match value:
        case Period(months):
            return "-" * (months < 0) + "P" + (_units(period_parts(Period(abs(months))), "YM") or "0Y")
        case timedelta():
            parts = duration_parts(abs(value))
            clock = _units(parts[1:], "HMS")
            text = _units(parts[:1], "D") + (clock and f"T{clock}")
            return "-" * (value < timedelta()) + f"P{text}" if text else "P0D"
        case ZonedTime(local, _, region) if region:
            return f"{_local_text(local)}@{region}"
        case datetime() if region_of(value):
            return f"{_local_text(value)}@{region_of(value)}"
    return iso_text(value)


def iso_text(value: Any) -> str:
    """As `to json()` writes it. Java counts a duration in hours, and signs each of its parts."""
    match value:
        case Period():
            return "P" + (_units(period_parts(value), "YM") or "0D")
        case timedelta():
            days, hours, minutes, _ = duration_parts(value)
            size = abs(value)
            seconds = f"{size.seconds % 60}.{size.microseconds:06}".rstrip("0").rstrip(".")
            signed_seconds = "" if seconds == "0" else "-" * (value < timedelta()) + seconds
            return "PT" + (_units((days * 24 + hours, minutes, signed_seconds), "HMS") or "0S")
        case ZonedTime(clock, offset, _):
            return _local_text(clock) + _offset_text(offset)
        case datetime() if value.tzinfo:
            region = region_of(value)
            return _local_text(value) + _offset_text(offset_of(value)) + (f"[{region}]" if region else "")
        case datetime() | time():
            return _local_text(value)
    return date.isoformat(value)


def java_text(value: time | datetime) -> str:
    """As Java's `toString()` writes it: without seconds that are zero, and with 3 or 6 digits of a fraction."""
    precision = "microseconds" if value.microsecond % 1000 else "milliseconds"
    if not value.microsecond:
        precision = "seconds" if value.second else "minutes"
    return iso_text(value).replace(_local_text(value), value.replace(tzinfo=None).isoformat(timespec=precision), 1)


def stored_text(value: Any) -> str:
    """As Zeebe writes it into a variable. A date and time keeps its offset, but loses the name of its zone."""
    match value:
        case datetime():
            return iso_text(value).partition("[")[0]
        case time():
            return java_text(value)
    return feel_text(value)


def properties(value: Any) -> dict[str, Any]:
    """The properties that a path such as `.year` can read. Empty for a value that is not temporal."""
    match value:
        case Period():
            return dict(zip(("years", "months"), period_parts(value), strict=True))
        case timedelta():
            return dict(zip(("days", "hours", "minutes", "seconds"), duration_parts(value), strict=True))
        case datetime():
            return properties(value.date()) | properties(time_of(value))
        case date():
            return {"year": value.year, "month": value.month, "day": value.day, "weekday": value.isoweekday()}
        case ZonedTime(clock, offset, region):
            return properties(clock) | {"time offset": offset, "timezone": region}
        case time(hour=hour, minute=minute, second=second):
            return {"hour": hour, "minute": minute, "second": second, "time offset": None, "timezone": None}
    return {}


def time_of(moment: datetime) -> time | ZonedTime:
    clock = moment.time().replace(fold=0)
    return ZonedTime(clock, offset_of(moment), region_of(moment)) if moment.tzinfo else clock
