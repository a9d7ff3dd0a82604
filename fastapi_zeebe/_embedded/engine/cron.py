"""Cron expressions in Spring's dialect, which Zeebe uses: six fields that begin with the second.

Unlike in Unix cron, a day must match both the day of the month and the day of the week. A few forms that Zeebe's
library takes and then gets wrong are refused: `L` or `W` in a list, `29W` to `31W`, a range that runs backwards
(except over weekdays), and `?` in both day fields.
"""

import re
from calendar import monthrange
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta

DayRule = Callable[[date], bool]

_MACROS = {
    "@yearly": "0 0 0 1 1 *",
    "@annually": "0 0 0 1 1 *",
    "@monthly": "0 0 0 1 * *",
    "@weekly": "0 0 0 * * 0",
    "@daily": "0 0 0 * * *",
    "@midnight": "0 0 0 * * *",
    "@hourly": "0 0 * * * *",
}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_RANGE = re.compile(r"(?:\*|(?P<first>\d+)(?:-(?P<last>\d+))?|(?=/))(?:/(?P<step>\d+))?", re.ASCII)
_LONGEST_GAP = timedelta(days=41 * 366)
"""The 29th of February falls on each day of the week within 40 years, so a longer search finds nothing."""


class Cron:
    """A parsed cron expression. Raises `ValueError` if the text is not one."""

    def __init__(self, text: str) -> None:
        seconds, minutes, hours, days, months, weekdays = _MACROS.get(text, text).upper().split()
        self._seconds, self._minutes = _values(seconds, 0, 59), _values(minutes, 0, 59)
        self._hours, self._months = _values(hours, 0, 23), _values(_numbered(months, _MONTHS), 1, 12)
        if days == weekdays == "?":
            raise ValueError("no day matches")
        self._day_matches = _day_of_month(days)
        self._weekdays = [_day_of_week(part) for part in _numbered(weekdays, _WEEKDAYS).split(",")]

    def times_after(self, start: datetime) -> Iterator[datetime]:
        day = last_match = start.date()
        while day - last_match < _LONGEST_GAP and day < date.max:
            if self._matches(day):
                last_match = day
                moments = (datetime.combine(day, clock, start.tzinfo) for clock in self._clock_times(day, start))
                yield from (moment for moment in moments if moment > start)
            day += timedelta(days=1)

    def _matches(self, day: date) -> bool:
        return day.month in self._months and self._day_matches(day) and any(rule(day) for rule in self._weekdays)

    def _clock_times(self, day: date, start: datetime) -> Iterator[time]:
        for hour in self._hours:
            for minute in self._minutes:
                if day > start.date() or (hour, minute) >= (start.hour, start.minute):
                    yield from (time(hour, minute, second) for second in self._seconds)


def _numbered(field: str, names: tuple[str, ...]) -> str:
    return re.sub("|".join(names), lambda name: str(names.index(name[0]) + 1), field)


def _values(field: str, low: int, high: int) -> list[int]:
    """The numbers that a field such as `1,10-20/2` stands for, in order."""
    values: set[int] = set()
    for part in field.split(","):
        match = _RANGE.fullmatch(part)
        if not match:
            raise ValueError("not a number, a range or a step")
        first = int(match["first"] or low)
        last = int(match["last"] or (first if match["first"] and not match["step"] else high))
        step = int(match["step"] or 1)
        if not (low <= first <= last <= high and 1 <= step <= high):
            raise ValueError("out of range")
        values.update(range(first, last + 1, step))
    return sorted(values)


def _last_day(day: date) -> int:
    return monthrange(day.year, day.month)[1]


def _day_of_month(part: str) -> DayRule:
    if match := re.fullmatch(r"L(?:-(\d+))?", part):
        [before_last] = _values(match[1], 1, 30) if match[1] else [0]
        return lambda day: day.day == _last_day(day) - before_last
    if part == "LW":
        return lambda day: day.day == _nearest_weekday(day, _last_day(day))
    if match := re.fullmatch(r"(\d+)W", part):
        [wanted] = _values(match[1], 1, 28)
        return lambda day: day.day == _nearest_weekday(day, wanted)
    days = _values("*" if part == "?" else part, 1, 31)
    return lambda day: day.day in days


def _nearest_weekday(month: date, wanted: int) -> int:
    """The day from Monday to Friday that is nearest to the wanted one, within the same month."""
    weekday = month.replace(day=wanted).isoweekday()
    if weekday == 6:
        return wanted - 1 if wanted > 1 else wanted + 2
    if weekday == 7:
        return wanted + 1 if wanted < _last_day(month) else wanted - 2
    return wanted


def _day_of_week(part: str) -> DayRule:
    """Sunday is both 0 and 7."""
    if match := re.fullmatch(r"([0-7])L", part):
        last_of = int(match[1]) % 7
        return lambda day: day.isoweekday() % 7 == last_of and day.day + 7 > _last_day(day)
    if match := re.fullmatch(r"([0-7])#([1-5])", part):
        weekday, week = int(match[1]) % 7, int(match[2])
        return lambda day: day.isoweekday() % 7 == weekday and (day.day + 6) // 7 == week
    if (match := re.fullmatch(r"([1-7])-([0-6])", part)) and match[1] > match[2]:
        part = f"{match[1]}-7,0-{match[2]}"
    weekdays = {number % 7 for number in _values({"?": "*", "L": "7"}.get(part, part), 0, 7)}
    return lambda day: day.isoweekday() % 7 in weekdays
