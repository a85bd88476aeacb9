"""HTCondor releases, and the behaviours that differ between them without a knob."""

import re
from dataclasses import dataclass

from slotwise.errors import InputError, excerpt

OLDEST = (7, 8)


@dataclass(frozen=True)
class Release:
    version: tuple[int, int, int]

    @classmethod
    def named(cls, text: str | None) -> "Release":
        advice = 'Give the version that `condor_version` prints, as text, such as release="25.7"'
        if text is None:
            raise InputError("no HTCondor release was given, and the defaults differ between releases", advice)
        # A float will not do: 25.10 and 25.1 are different releases.
        found = re.fullmatch(r"v?(\d{1,3})\.(\d{1,3})(?:\.(\d{1,3}))?", text.strip()) if isinstance(text, str) else None
        if not found:
            raise InputError(f"{excerpt(text)} is not an HTCondor version", advice)
        release = cls((int(found[1]), int(found[2]), int(found[3] or 0)))
        if release.version < OLDEST:
            raise InputError(f"Slotwise does not model HTCondor {text}", "Use 7.8 or a later release")
        return release

    @property
    def static_slots_check_requests(self) -> bool:
        """Whether a static slot's own Requirements compare a job's requests with its size."""
        return self.version >= (25, 0)

    @property
    def has_memory_retries(self) -> bool:
        """Whether condor_submit knows retry_request_memory."""
        return self.version >= (25, 2)

    @property
    def default_request_takes_units(self) -> bool:
        """Whether JOB_DEFAULT_REQUESTMEMORY is read like a submit file's request, so that 2G is 2048."""
        return self.version >= (9, 0)

    @property
    def modified_request_may_be_real(self) -> bool:
        """Whether a MODIFY_REQUEST_EXPR that gives a real number is truncated, and not ignored."""
        return self.version >= (24, 0)

    @property
    def slot_types_take_units(self) -> bool:
        """Whether `memory=4G` in a SLOT_TYPE is 4096, and not 4."""
        return self.version >= (25, 4)

    @property
    def auto_shares_out_cores(self) -> bool:
        """Whether `cpus=auto` is an equal part of the cores that are left, and not one core."""
        return self.version >= (8, 2)

    @property
    def has_cgroup_limits(self) -> bool:
        return self.version >= (8, 0)

    @property
    def swaps_at_the_limit(self) -> bool:
        """Whether a job at its cgroup limit may, by default, go on in swap."""
        return self.version < (24, 7)
