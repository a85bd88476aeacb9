"""Built-in functions on times."""

import calendar
import time
from collections.abc import Callable, Mapping
from functools import partial

from slotwise.classad.times import AbsoluteTime, RelativeTime, int32
from slotwise.classad.values import ERROR, UNDEFINED, Value, as_bytes, as_integer, from_bytes

_CALENDAR_FIELDS = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
_DURATION_FIELDS = ("Days", "Hours", "Minutes", "Seconds")


def _now() -> int:
    return int(time.time())


def _absolute(value: Value | None = None, offset: Value = 0) -> Value:
    if value is None:
        return AbsoluteTime(_now())
    offset = int32(offset.seconds) if isinstance(offset, RelativeTime) else offset
    if isinstance(offset, bool) or not isinstance(offset, int | float):
        return ERROR
    # HTCondor reads only text that is written in the call, which is the parser's work. Other text passes through.
    if value is UNDEFINED or isinstance(value, AbsoluteTime | str):
        return value
    if isinstance(value, RelativeTime):
        return AbsoluteTime(int32(value.seconds), int32(offset))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return ERROR
    return ERROR if isinstance(value, int) and int32(offset) == -1 else AbsoluteTime(int32(value), int32(offset))


def _relative(value: Value) -> Value:
    match value:
        case bool():
            return ERROR
        case int():
            return RelativeTime(float(int32(value)))
        case float(seconds) | AbsoluteTime(seconds) | RelativeTime(seconds):
            return RelativeTime(float(seconds))
        case str():
            return RelativeTime(0.0)
    return UNDEFINED if value is UNDEFINED else ERROR


def _field(
    of_date: Callable[[time.struct_time], int] | None, of_seconds: Callable[[int], int] | None, value: Value
) -> Value:
    if isinstance(value, AbsoluteTime) and of_date:
        return of_date(time.gmtime(value.seconds))
    if isinstance(value, RelativeTime) and of_seconds:
        seconds = int32(value.seconds)
        return of_seconds(abs(seconds)) * (-1 if seconds < 0 else 1)
    return ERROR


def _split(value: Value) -> Value:
    if isinstance(value, RelativeTime):
        parts: list[float] = list(value.parts())
        if value.seconds < 0:  # The largest part takes the sign.
            parts[next((index for index, part in enumerate(parts) if part), -1)] *= -1
        return {"Type": "RelativeTime", **dict(zip(_DURATION_FIELDS, parts, strict=True))}
    if isinstance(value, int | float) and not isinstance(value, bool):
        value = AbsoluteTime(value if isinstance(value, int) else int32(value))
    if not isinstance(value, AbsoluteTime):
        return UNDEFINED if value is UNDEFINED else ERROR
    fields = dict(zip(_CALENDAR_FIELDS, value.on_the_clock(), strict=False))
    return {"Type": "AbsoluteTime", **fields, "Offset": value.offset_s}


def _formatted(value: Value | None = None, layout: Value = "%c") -> Value:
    split = value if isinstance(value, Mapping) else _split(_now() if value is None else value)
    if isinstance(value, RelativeTime) or not isinstance(split, Mapping) or not isinstance(layout, str):
        return ERROR
    given = {name.lower(): part for name, part in split.items() if type(part) is int}
    fields = [
        given.get(name.lower(), least) for name, least in zip(_CALENDAR_FIELDS, (1900, 1, 1, 0, 0, 0), strict=True)
    ]
    try:
        moment = time.gmtime(calendar.timegm(tuple(fields)))
    except (ValueError, OverflowError):
        return ERROR
    return from_bytes(as_bytes(time.strftime(layout[:1023], moment))[:1022])


def _interval(value: Value) -> Value:
    whole = as_integer(value)
    if not isinstance(whole, int):
        return ERROR
    seconds = int32(whole)
    days, rest = divmod(abs(seconds), 86400)
    hours, minutes, last = rest // 3600, rest % 3600 // 60, rest % 60
    sign = "-" if seconds < 0 else ""
    if days:
        return f"{sign}{days}+{hours:02}:{minutes:02}:{last:02}"
    if hours:
        return f"{sign}{hours}:{minutes:02}:{last:02}"
    return f"{sign}{minutes}:{last:02}" if minutes else str(seconds)


TIME_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "time": _now,
    "currenttime": lambda: AbsoluteTime(_now()),
    "daytime": lambda: RelativeTime(float(_now() % 86400)),
    "timezoneoffset": lambda: RelativeTime(0.0),
    "abstime": _absolute,
    "reltime": _relative,
    "getyear": partial(_field, lambda date: date.tm_year, None),
    "getmonth": partial(_field, lambda date: date.tm_mon, None),
    "getdayofyear": partial(_field, lambda date: date.tm_yday - 1, None),
    "getdayofmonth": partial(_field, lambda date: date.tm_mday, None),
    "getdayofweek": partial(_field, lambda date: (date.tm_wday + 1) % 7, None),
    "getdays": partial(_field, None, lambda seconds: seconds // 86400),
    "gethours": partial(_field, lambda date: date.tm_hour, lambda seconds: seconds % 86400 // 3600),
    "getminutes": partial(_field, lambda date: date.tm_min, lambda seconds: seconds % 3600 // 60),
    "getseconds": partial(_field, lambda date: date.tm_sec, lambda seconds: seconds % 60),
    "splittime": _split,
    "formattime": _formatted,
    "interval": _interval,
}
