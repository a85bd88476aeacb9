"""Absolute and relative times, and their text. Local time is always UTC, so that results are the same everywhere."""

import calendar
import math
import re
import time
from dataclasses import dataclass

_DAY_S = 86400
_ZONE = re.compile(r"(?:z\s*|([-+])(\d\d):?(\d\d))\Z", re.IGNORECASE | re.ASCII)
_DATE = re.compile(r"\D*+(?=(\d{1,4})).{4}" + r"\D*+(?:(?=(\d\d?))..)?+" * 5 + r"\D*", re.ASCII | re.DOTALL)
_DURATION = re.compile(
    r"(-)? *+(?:(\d{0,9}) *+[d+] *+)?(?:(\d{0,9}) *+[h:] *+)??(?:(\d{0,9}) *+[m:] *+)?(\d++\.?\d*+|\.\d++)? *+s?",
    re.IGNORECASE | re.ASCII,
)


def int32(number: float) -> int:
    """A number as the C `int` in which HTCondor keeps some arguments."""
    if isinstance(number, int):
        return (number + 2**31) % 2**32 - 2**31
    return int(number) if abs(number) < 2**31 else -(2**31)


@dataclass(frozen=True)
class AbsoluteTime:
    seconds: int
    offset_s: int = 0
    """East of UTC."""

    def on_the_clock(self) -> time.struct_time:
        return time.gmtime(self.seconds + self.offset_s)

    def __str__(self) -> str:
        hours, minutes = divmod(abs(self.offset_s) // 60, 60)
        zone = f"{'+' if self.offset_s > 0 else '-'}{hours:02}:{minutes:02}"
        return time.strftime("%Y-%m-%dT%H:%M:%S", self.on_the_clock()) + zone


@dataclass(frozen=True)
class RelativeTime:
    seconds: float

    def parts(self) -> tuple[int, int, int, float]:
        """Days, hours, minutes and seconds, without the sign."""
        whole = int32(abs(self.seconds))
        sign = -1 if whole < 0 else 1  # C's remainders, on the int that has overflowed
        days, rest = divmod(abs(whole), _DAY_S)
        fraction = abs(self.seconds) % 1 if math.isfinite(self.seconds) else math.nan
        return sign * days, sign * (rest // 3600), sign * (rest % 3600 // 60), sign * (rest % 60) + fraction

    def __str__(self) -> str:
        days, hours, minutes, seconds = self.parts()
        text = f"{int32(seconds):02}"
        if days or hours or minutes:
            text = f"{minutes:02}:{text}"
        if days or hours:
            text = f"{hours:02}:{text}"
        return ("-" if int32(self.seconds) < 0 else "") + (f"{days}+" if days else "") + text


def read_absolute_time(text: str) -> AbsoluteTime | None:
    """'2024-01-31T12:00:00+01:00', with any separators. Fields may be left off the end."""
    offset_s = 0
    if zone := _ZONE.search(text):
        text = text[: zone.start()]
        offset_s = (int(zone[2]) * 3600 + int(zone[3]) * 60) * (-1 if zone[1] == "-" else 1) if zone[1] else 0
    if not (found := _DATE.fullmatch(text)):
        return None
    years, month = divmod(int(found[1]) * 12 + int(found[2] or 1) - 1, 12)
    if not 1 <= years <= 9999:
        return None
    seconds = calendar.timegm((years, month + 1, *(int(field or 0) for field in found.groups()[2:])))
    return AbsoluteTime(seconds - offset_s, offset_s)


def read_seconds(text: str) -> float | None:
    """'1+02:03:04.5' or '1d 2h 3m 4.5s'. Any field may be left out."""
    if text.rstrip().endswith(".") or not (found := _DURATION.fullmatch(" ".join(text.split()))):
        return None
    seconds = sum(
        float(field or 0) * unit for field, unit in zip(found.groups()[1:], (_DAY_S, 3600, 60, 1), strict=True)
    )
    return -seconds if found[1] else seconds
