"""HTCondor releases, and the behaviours that differ between them without a knob."""

import re
from dataclasses import dataclass
from functools import cache

from slotwise.errors import InputError, excerpt

OLDEST, NEWEST = (6, 7), (25, 14)

# A series named without its last number, such as 24.0, stands for the release of it whose source was read.
_LAST_NUMBERS = {
    (6, 7): 20,
    (7, 4): 4,
    (7, 6): 3,
    (8, 2): 6,
    (8, 8): 17,
    (9, 0): 19,
    (10, 0): 9,
    (23, 0): 28,
    (24, 0): 23,
    (25, 0): 13,
    (25, 7): 2,
    (25, 8): 2,
    (25, 10): 1,
    (25, 11): 1,
    (25, 12): 2,
    (25, 13): 2,
    (25, 14): 1,
}

_PRINTED = re.compile(r"CondorVersion:\s*(\d{1,3}\.\d{1,3}\.\d{1,3})(?![\w.])")
# Within double quotes, a shell leaves only the colon of `$CondorVersion:`. The date of the build may follow.
_TYPED = re.compile(
    r"(?:(?:HT)?Condor\s+|v|:\s+)?(\d{1,3}\.\d{1,3}(?:\.\d{1,3})?)(?:\s+(?:\d{4}-\d\d-|[a-z]{3}\s+\d\d?\s+\d{4}).*)?",
    re.IGNORECASE | re.DOTALL,
)


def release_in(text: str | None) -> str:
    """The bare version, out of one that was typed or out of all that `condor_version` printed."""
    advice = 'Give the version that `condor_version` prints, as text, such as release="25.7"'
    if text is None:
        raise InputError("no HTCondor release was given, and the defaults differ between releases", advice)
    if isinstance(text, str):  # A float will not do: 25.10 and 25.1 are different releases.
        printed: list[str] = list(dict.fromkeys(_PRINTED.findall(text)))
        if len(printed) > 1:
            raise InputError(f"this text names both HTCondor {printed[0]} and {printed[1]}", "Give one release")
        if printed:
            return printed[0]
        if typed := _TYPED.fullmatch(text.strip()):
            return typed[1]
    raise InputError(f"{excerpt(text)} is not an HTCondor version", advice)


@cache
def version_of(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


@dataclass(frozen=True)
class Release:
    version: tuple[int, int, int]

    @classmethod
    def named(cls, text: str | None) -> "Release":
        text = release_in(text)
        major, minor, *last = version_of(text)
        release = cls((major, minor, last[0] if last else _LAST_NUMBERS.get((major, minor), 0)))
        if release.version < OLDEST:
            raise InputError(f"Slotwise does not model HTCondor {text}", "Use 6.7 or a later release")
        return release

    @property
    def has_request_memory(self) -> bool:
        """Whether jobs have RequestMemory, RequestCpus and RequestDisk at all."""
        return self.version >= (7, 1, 4)

    @property
    def built_in_request(self) -> str | None:
        """The request that condor_submit filled in before JOB_DEFAULT_REQUESTMEMORY existed."""
        if not self.has_request_memory or self.version >= (7, 7, 6):
            return None
        if self.version < (7, 3, 1):
            return "ceiling(ImageSize/1024.0)"
        return "ceiling(ifThenElse(JobVMMemory =!= UNDEFINED, JobVMMemory, ImageSize/1024.0))"

    @property
    def memory_clause_reads_image_size(self) -> bool:
        """Whether condor_submit appends `Memory * 1024 >= ImageSize`, and not `Memory >= RequestMemory`."""
        return self.version < (7, 7, 6)

    @property
    def request_must_cover_image_size(self) -> bool:
        """Whether it also appends `RequestMemory * 1024 >= ImageSize`."""
        return self.version >= (7, 4, 2) and self.memory_clause_reads_image_size

    @property
    def round_exact_multiples_up(self) -> bool:
        """Whether the schedd's rounding to a power of ten moves an exact multiple up by a step."""
        return self.version < (6, 8, 1)

    @property
    def autoclusters_read_requirements(self) -> bool:
        """Whether what a job's Requirements read, such as ImageSize, sets it apart from other jobs."""
        return self.version >= (6, 7, 19)

    @property
    def counts_holds(self) -> bool:
        """Whether jobs have NumHolds and NumHoldsByReason."""
        return self.version >= (9, 1, 3)

    @property
    def counts_vacates(self) -> bool:
        """Whether jobs have NumVacates."""
        return self.version >= (24, 11)

    @property
    def schedd_knows_slot_size(self) -> bool:
        """Whether the schedd learns a dynamic slot's size, and does not take the raw request for it."""
        return self.version >= (23, 0)

    @property
    def oom_hold_subcode(self) -> int:
        """The subcode of the hold that follows a kill at the cgroup limit."""
        return 102 if self.version >= (24, 0, 12) else 0

    @property
    def static_slots_check_requests(self) -> bool:
        """Whether a static slot's own Requirements compare a job's requests with its size."""
        return self.version >= (25, 0)

    @property
    def carved_slots_test_requirements(self) -> bool:
        """Whether the startd holds a job's own Requirements against the slot that it has carved for it.

        It did so as it chose a starter: `Starter::satisfies`, which HTCONDOR-1010 removed."""
        return self.version < (9, 8)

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
        """Whether `memory=4G` in a SLOT_TYPE is 4096 and not 4, and `disk=` takes an amount as well as a share."""
        return self.version >= (25, 4)

    @property
    def slot_types_allow_spaces(self) -> bool:
        """Whether a SLOT_TYPE that has commas is split only there, so that `cpus = 2` is one item."""
        return self.version >= (25, 4)

    @property
    def slot_types_split_at_lines(self) -> bool:
        """Whether each line of a SLOT_TYPE of several lines is one item."""
        return self.version >= (9, 1, 3)

    @property
    def slot_types_read_whole_names(self) -> bool:
        """Whether a SLOT_TYPE's resources are told by more than their first letter."""
        return self.version >= (8, 1, 4)

    @property
    def survives_bad_slots(self) -> bool:
        """Whether a startd goes on when its slots do not fit."""
        return self.version >= (24, 2)

    @property
    def auto_shares_out_cores(self) -> bool:
        """Whether `cpus=auto` is an equal part of the cores that are left, and not one core."""
        return self.version >= (8, 2)

    @property
    def reads_classad_transforms(self) -> bool:
        """Whether the schedd takes a transform that is written as `[ set_X = ... ]`."""
        return self.version < (25, 8)

    @property
    def reads_classad_routes(self) -> bool:
        """Whether the job router takes a route that is written that way."""
        return self.version < (24, 10)

    @property
    def has_cgroup_limits(self) -> bool:
        return self.version >= (7, 9, 6)

    @property
    def counts_page_cache(self) -> bool:
        """Whether, under cgroup v2 and by default, the files that a job has read count as its usage."""
        return (10, 2) <= self.version < (23, 0, 16) or (23, 1) <= self.version < (23, 10)

    @property
    def swaps_at_the_limit(self) -> bool:
        """Whether a job at its cgroup limit may, by default, go on in swap."""
        return self.version < (24, 7)
