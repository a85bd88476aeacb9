"""Dates and durations as people and spreadsheets write them, in seconds."""

import re
import warnings
from collections.abc import Sequence
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.inputs.sheets.cells import SheetColumn
from slotwise.inputs.sheets.units import SECONDS_PER_UNIT

_QUANTITY = r"[-+]?[\d.,' ]+(?:e[-+]?\d+)? ?[a-z]*\.?"
_CLOCK = re.compile(r"(?:(\d{1,6})(?:[-+]| ?d(?:ays?)?,? ) ?)?(\d{1,9}):([0-5]?\d)(?::([0-5]?\d(?:[.,]\d+)?))?")
_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+),? ?")

_NUMERIC_DATE = r"^(\d{1,2})([-/.])(\d{1,2})[-/.](\d{4}|\d\d)\b,?"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WHOLE_DATE = (
    rf"^\d{{4}}-\d\d?-\d\d?|^\d{{8}}t|^(?:[a-z]+,? )?(?:\d\d?\D{{0,4}}{_MONTH}|{_MONTH}\.? +\d\d?\b).*\b\d{{4}}\b"
)
_HOURS_EAST = {
    **{"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}
_OFFSET = rf"({'|'.join(_HOURS_EAST)})?(?:([-+])([01]?\d):?([0-5]\d)?)?"
_ZONE_AFTER_TIME = (
    rf"^(.*\d:\d\d(?:[.,]\d+)?(?: ?[ap]m)?) ?((?:{'|'.join(_HOURS_EAST)})?(?:[-+][01]?\d:?(?:[0-5]\d)?)?)( \d{{4}})?$"
)
_SPREADSHEET_DAYS = (32_874, 73_051)  # 1990 to 2100, counted from the end of 1899
_SPREADSHEET_DAY_OF_1970 = 25_569
_SINCE_1970_S = (3e8, 5e9)


def durations_s(column: SheetColumn, sheet_marks: set[str]) -> pd.Series:
    """From 3600, 1.5 h, 1h30m, 1:30:00, 1+02:03:04 and their kin."""
    is_quantity = column.written.str.fullmatch(_QUANTITY)
    text = column.written[~is_quantity]
    without_seconds = text.str.fullmatch(r"\d+:\d\d")
    clock = column.meaning.clock or (column.meaning.unit or "")[:1]
    advice = f"Write {column.to_write('h:mm')}, or likewise `mm:ss`"
    column.refuse_any(without_seconds & (clock not in ("h", "m")), "is ambiguous: hours or minutes first", advice)
    if clock == "m":
        text = text.mask(without_seconds, text.str.replace(r"^(\d+):(\d\d)$", r"\1m\2s", regex=True))
    seconds = text.map({each: duration_s(each) for each in text.unique()}).astype(np.float64)
    column.refuse_any(seconds.isna(), "is not a duration", "Write it as in 5400, 1.5 h or 1:30:00")
    return column.amounts(sheet_marks, is_quantity).fillna(seconds)


def duration_s(text: str) -> float:
    """One duration that names its units, in lower case; NaN if it is none."""
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in clock.groups())
        return round(((days * 24 + hours) * 60 + minutes) * 60 + seconds, 3)
    text = re.sub(r"^p(\d+d)?t?(?=\d|$)", r"\1", text[:100])  # ISO 8601
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text):
        return np.nan
    return sum(float(number) * SECONDS_PER_UNIT.get(unit, np.nan) for number, unit in parts)


def moments_s(columns: Sequence[SheetColumn], sheet_marks: set[str]) -> list[pd.Series]:
    """A table's columns of times, on one clock. Dates count from 1970, and those without a zone as if in UTC."""
    dates = [column.written[_are_dates(column.written)] for column in columns]
    orders = {order for column, text in zip(columns, dates, strict=True) for order in _day_first(column, text)}
    stated_zone = next((column.meaning.zone for column in columns if column.meaning.zone), None)
    times, local = [], []
    for column, text in zip(columns, dates, strict=True):
        numbers_s, is_serial = _from_numbers(column, sheet_marks, ~column.written.index.isin(text.index))
        dates_s, offsets_s = _from_dates(column, text, orders)
        seconds = numbers_s.fillna(dates_s - offsets_s.fillna(0))
        is_local = numbers_s.notna() & is_serial
        is_local[offsets_s.index] = offsets_s.isna()
        if zone := column.meaning.zone or stated_zone:
            seconds[is_local] = _in_zone(seconds[is_local], _zone_named(zone, column))
        times.append(seconds)
        local.append(is_local)
    if not stated_zone and any((each.notna() & ~flags).any() for each, flags in zip(times, local, strict=True)):
        for column, is_local in zip(columns, local, strict=True):
            advice = f"Write them all alike, or state the zone as in {column.to_write('Europe/Berlin')}"
            column.refuse_any(
                is_local, "is ambiguous: it has no time zone, but other times are in one or in seconds", advice
            )
    return times


def _are_dates(text: pd.Series) -> pd.Series:
    return ~text.str.fullmatch(_QUANTITY) | text.str.fullmatch(r"\d\d?\.\d\d?\.(\d\d){1,2}|\d{4}\.\d\d?\.\d\d?")


def _from_numbers(column: SheetColumn, sheet_marks: set[str], rows: pd.Series) -> tuple[pd.Series, bool]:
    """The seconds, and whether the cells were a spreadsheet's day numbers."""
    if column.meaning.unit is None and (column.digits_and_units[1][rows] == "").all():
        numbers = column.numbers(sheet_marks, rows)
        numbers = numbers.where(numbers != 0)  # as HTCondor writes for a time that has not come
        if numbers.notna().any() and numbers.dropna().between(*_SPREADSHEET_DAYS).all():
            return ((numbers - _SPREADSHEET_DAY_OF_1970) * 86400).round(), True
        for per_second in (1, 1000):
            if (numbers.dropna() / per_second).between(*_SINCE_1970_S).all():
                return numbers / per_second, False
    seconds = column.amounts(sheet_marks, rows)
    if column.meaning.is_attribute and column.meaning.field != "submit_s":
        seconds = seconds.where(seconds != 0)
    return seconds, False


def _numeric_dates(text: pd.Series) -> pd.DataFrame:
    dates = text[text.str.contains(_NUMERIC_DATE.replace("(", "(?:"))]
    first, mark, second = (dates.str.replace(_NUMERIC_DATE + ".*", rf"\{group}", regex=True) for group in (1, 2, 3))
    return pd.DataFrame({"first": pd.to_numeric(first, errors="coerce"), "mark": mark}).assign(
        second=pd.to_numeric(second, errors="coerce")
    )


def _day_first(column: SheetColumn, text: pd.Series) -> set[bool]:
    """What a column shows about the order of day and month. Nobody puts the month first between points."""
    if column.meaning.day_first is not None:
        return {column.meaning.day_first}
    dates = _numeric_dates(text)
    shown = {order for order, part in {True: "first", False: "second"}.items() if (dates[part] > 12).any()}
    return shown or ({True} if (dates["mark"] == ".").any() else set())


def _from_dates(column: SheetColumn, text: pd.Series, orders: set[bool]) -> tuple[pd.Series, pd.Series]:
    """What each cell's clock showed, in seconds since 1970, and its offset from UTC if it has one."""
    if text.empty:
        return pd.Series(dtype=np.float64), pd.Series(dtype=np.float64)
    dates, orders = _numeric_dates(text), _day_first(column, text) or orders
    cause = "is ambiguous: " + ("rows disagree on" if orders else "no row settles") + " the order of day and month"
    advice = f"Write {column.to_write('day first')}, or likewise `month first`"
    column.refuse_any((dates["first"] != dates["second"]) & (len(orders) != 1), cause, advice)
    for pattern, replacement in [
        (" @ ", " "),  # As Kibana writes it.
        (_NUMERIC_DATE, r"\4-\3-\1" if True in orders else r"\4-\1-\3"),
        (rf"^(\d\d?)-({_MONTH})-(\d\d)\b", r"\1 \2 20\3"),
        (r"^([0-6]\d-\d)", r"20\1"),
        (r"^([7-9]\d-\d)", r"19\1"),
        (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", r"\1-\2-\3"),
    ]:
        text = text.str.replace(pattern, replacement, regex=True)
    has_time = text.str.fullmatch(_ZONE_AFTER_TIME)
    zones = text.str.replace(_ZONE_AFTER_TIME, r"\2", regex=True).where(has_time, "")
    text = text.str.replace(_ZONE_AFTER_TIME, r"\1\3", regex=True)
    is_whole = text.str.contains(_WHOLE_DATE) & (has_time | ~text.str.contains(":")) & (text.str.len() < 60)
    advice = "Write it as in 2026-03-14 09:05:50, with the year"
    column.refuse_any(~is_whole, "is not a date that Slotwise reads", advice)
    seconds = _since_1970_s(text, "ISO8601")
    seconds = seconds.fillna(_since_1970_s(text[seconds.isna()], "mixed"))
    # pandas would take the 14 of 2026-14-03 for the day.
    column.refuse_any(
        seconds.isna() | text.str.match(r"\d{4}-(1[3-9]|[2-9]\d)"), "is no day or time that exists", advice
    )
    return seconds, zones.map({zone: _offset_s(zone) for zone in zones.unique()}).astype(np.float64)


def _since_1970_s(text: pd.Series, form: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        stamps = pd.to_datetime(text.str.upper(), format=form, errors="coerce", utc=True)
    return (stamps.dt.tz_localize(None).dt.as_unit("ms") - pd.Timestamp(0).as_unit("ms")).dt.total_seconds()


def _offset_s(zone: str) -> float:
    parts = re.fullmatch(_OFFSET, zone)
    if not zone or not parts:
        return np.nan
    sign = -1 if parts[2] == "-" else 1
    return 3600 * _HOURS_EAST[parts[1] or "z"] + sign * (3600 * int(parts[3] or 0) + 60 * int(parts[4] or 0))


def _zone_named(name: str, column: SheetColumn) -> tzinfo:
    if abs(offset_s := _offset_s(name.lower())) < 86400:
        return timezone(timedelta(seconds=offset_s))
    for known in available_timezones():
        if known.lower() == name.lower():
            return ZoneInfo(known)
    raise InputError(f"there is no time zone {excerpt(name)}", "Write one such as Europe/Berlin", column.grid.place)


def _in_zone(clock_s: pd.Series, zone: tzinfo) -> pd.Series:
    """The hour that comes twice in autumn is taken as the first."""
    stamps = pd.to_datetime((clock_s * 1000).round().astype(np.int64), unit="ms")
    zoned = stamps.dt.tz_localize(zone, ambiguous=np.ones(len(stamps), bool), nonexistent="shift_forward")
    return clock_s + (zoned.dt.tz_convert(None) - stamps).dt.total_seconds()
