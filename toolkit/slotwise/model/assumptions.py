"""What a replay has to assume, because a history does not say."""

from dataclasses import dataclass

from slotwise.errors import InputError

_LONGEST_DELAY_S = 3600


@dataclass(frozen=True)
class Assumptions:
    """Pass one to `replay` to change them. They are printed with every result."""

    limit_passed_at: float = 0.5
    """The share of its run time after which a job whose peak is above its limit passes that limit."""
    image_size_kib: int = 100
    """The executable's size, where the jobs have no ImageSize or ExecutableSize. Older default requests read it."""
    max_futile_restarts: int = 10
    """How often a policy may stop and restart a job with no larger request, before the job counts as looping."""
    time_at_peak: float = 0.25
    """For the low end of a risk: the share of its run for which a job is at its peak."""
    use_off_peak: float = 0.5
    """Likewise: the share of its peak that it uses otherwise."""
    claim_delay_s: float = 0.05
    """From a match until the startd has granted the claim. The default is the mean of 145 recorded claims."""
    start_delay_s: float = 0.1
    """What a job's shadow and starter add before it runs, on a reused claim too. The mean of 242 recorded jobs."""

    def __post_init__(self) -> None:
        shares = self.limit_passed_at, self.time_at_peak, self.use_off_peak
        if not all(0 <= share <= 1 for share in shares) or min(self.image_size_kib, self.max_futile_restarts) < 0:
            raise InputError("an assumption is out of range", "Give shares from 0 to 1, and no negative count")
        if not all(0 <= delay_s <= _LONGEST_DELAY_S for delay_s in (self.claim_delay_s, self.start_delay_s)):
            raise InputError("a delay is out of range", f"Give 0 to {_LONGEST_DELAY_S:,} seconds")

    def sentences(self) -> list[str]:
        return [
            f"A job that outgrows its limit does so after {self.limit_passed_at:.0%} of its run time, and starts over "
            "if it runs again.",
            "For the risk of running out of RAM, all jobs on a machine are taken to peak at once. A job with no "
            "measured peak is taken to fill its slot.",
            f"A job with no ImageSize starts at {self.image_size_kib:,} KiB. A job that restarts "
            f"{self.max_futile_restarts} times with no larger request counts as looping.",
            f"Making a claim takes {self.claim_delay_s:g} s, and starting a job in it {self.start_delay_s:g} s.",
        ]
