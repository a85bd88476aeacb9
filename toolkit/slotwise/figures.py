"""Numbers as people read them, the same in every sentence and table."""

import math
from collections.abc import Sequence


def amount(value: float | None) -> str:
    """Whole numbers from 100, and three significant digits below."""
    if value is None or math.isnan(value):
        return "-"
    if value == 0 or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) >= 1e-3 else "<0.001"


def whole(count: float | None) -> str:
    """A count, or a mean of counts."""
    if count is None or math.isnan(count):
        return "-"
    return "<1" if 0 < count <= 0.5 else f"{count:,.0f}"


def percent(share: float | None) -> str:
    if share is None or math.isnan(share):
        return "-"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def rough_percent(share: float) -> str:
    """With a decimal only where it is small."""
    return f"{share:,.0%}" if abs(share) >= 0.095 or share == 0 else percent(share)


def relative_percent(share: float) -> str:
    """The size of a change. What shrinks by 100% is gone, so no other change is rounded to that."""
    return percent(min(-share, 0.999)) if -1 < share <= -0.995 else rough_percent(abs(share))


def band(share: float) -> str:
    return f"±{rough_percent(share if share >= 0.0005 else 0)}"


def percent_range(low: float, high: float) -> str:
    """Below a twentieth of a percent, the low end reads as 0."""
    return "under 0.1%" if high < 0.0005 else f"{rough_percent(low if low >= 0.0005 else 0)} to {rough_percent(high)}"


def amount_range(low: float, high: float) -> str:
    return f"{amount(low if low >= 0.1 else 0)} to {amount(high)}"


def signed(value: float) -> str:
    return f"{value:+,.0f}".replace("-", "−") if abs(value) > 0.5 else "0"


def duration(seconds: float | None) -> str:
    if seconds is None or math.isnan(seconds):
        return "none"
    for unit, size_s in (("days", 86400), ("h", 3600), ("min", 60)):
        if abs(seconds) >= 2 * size_s:
            return f"{seconds / size_s:,.1f} {unit}"
    return f"{seconds:.0f} s"


def in_unit(value: float | None, unit: str) -> str:
    """What has no unit is a count."""
    if not unit:
        return whole(value)
    return duration(value) if unit == "s" else f"{amount(value)} {unit}"


def listed(parts: list[str], conjunction: str = "and") -> str:
    """'a, b and c'."""
    return f" {conjunction} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def first_few(names: Sequence[object], limit: int) -> str:
    """'1.0, 1.1, ...'."""
    return ", ".join([*map(str, names[:limit]), *(["..."] if len(names) > limit else [])])


def counted(count: int, noun: str) -> str:
    """'1 job', '1,200 jobs'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
