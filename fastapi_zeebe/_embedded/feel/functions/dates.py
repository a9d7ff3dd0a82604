"""Functions that make and read dates, times and durations."""

import math
from calendar import monthrange
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from fastapi_zeebe._embedded.feel import temporal
from fastapi_zeebe._embedded.feel.functions.registry import built_in
from fastapi_zeebe._embedded.feel.temporal import Period, ZonedTime
from fastapi_zeebe._embedded.feel.values import DECIMAL128

# `calendar` has these too, but in the language of the process's locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

built_in("date(from: string)")(temporal.parse_date)
built_in("date(year: int, month: int, day: int)")(date)
built_in("time(from: string)")(temporal.parse_time)
built_in("time(from: moment)")(temporal.time_of)
built_in("date and time(from: string)")(temporal.parse_date_time)
built_in("duration(from: string)")(temporal.parse_duration)


@built_in("date(from: day)")
def _date_of(day: date) -> date:
    return date(day.year, day.month, day.day)


@built_in("time(from: date)")
def _midnight(day: date) -> ZonedTime:
    return ZonedTime(time(), timedelta())


@built_in("time(hour: int, minute: int, second: number, offset?: days and time duration|null)")
def _time(hour: int, minute: int, second: Decimal, offset: timedelta | None = None) -> time | ZonedTime:
    clock = time(hour, minute, math.floor(second), int(DECIMAL128.scaleb(second, 6)) % 1_000_000)
    if offset is None:
        return clock
    return ZonedTime(clock, temporal.fixed_zone(timedelta(offset.days, offset.seconds)).utcoffset(None))


@built_in("date and time(date: day, time: time|local time)")
def _date_and_time(day: date, clock: time | ZonedTime) -> datetime:
    if isinstance(clock, ZonedTime):
        return temporal.in_zone(datetime.combine(day, clock.clock), clock.zone)
    return datetime.combine(day, clock)


@built_in("date and time(date: moment, timezone/time: string)")
def _in_timezone(moment: datetime, name: str) -> datetime:
    zone = temporal.parse_zone(name)
    return moment.astimezone(zone) if moment.tzinfo else temporal.in_zone(moment, zone)


@built_in("years and months duration(from: day, to: day)")
def _months_between(start: date, end: date) -> Period:
    months = (end.year - start.year) * 12 + end.month - start.month
    if months * (end.day - start.day) < 0:  # The last month is not full.
        months -= 1 if months > 0 else -1
    return Period(months)


@built_in("now()", reads_clock=True)
def _now(now: datetime) -> datetime:
    return now


built_in("today()", reads_clock=True)(_date_of)


@built_in("day of week(date: day)")
def _day_of_week(day: date) -> str:
    return _WEEKDAYS[day.weekday()]


@built_in("day of year(date: day)")
def _day_of_year(day: date) -> int:
    return day.timetuple().tm_yday


@built_in("week of year(date: day)")
def _week_of_year(day: date) -> int:
    return day.isocalendar().week


@built_in("month of year(date: day)")
def _month_of_year(day: date) -> str:
    return _MONTHS[day.month - 1]


@built_in("last day of month(date: day)")
def _last_day_of_month(day: date) -> date:
    return date(day.year, day.month, monthrange(day.year, day.month)[1])


@built_in("cycle(interval: days and time duration|years and months duration)")
def _endless_cycle(interval: timedelta | Period) -> str:
    """Zeebe's own function, for timers."""
    return f"R/{temporal.iso_text(interval)}"


@built_in("cycle(repetitions: int, interval: days and time duration|years and months duration)")
def _cycle(repetitions: int, interval: timedelta | Period) -> str:
    return f"R{repetitions}/{temporal.iso_text(interval)}"
