"""The arrays that a replay works on. The compiled code keeps nothing of its own, so all that it needs is here."""

from enum import IntEnum, auto
from typing import NamedTuple

from slotwise.classad.bytecode import Image
from slotwise.classad.vm import Array
from slotwise.engine.accounts import Barrier, Sharing, record

RESOURCES = ("cpus", "memory", "disk", "gpus", "vm_memory", "vm_count")
CPUS, MEMORY, DISK, GPUS, VM_MEMORY, VM_COUNT = range(len(RESOURCES))
SLOT_RESOURCES = 4
"""The first four belong to a slot. The last two are budgets of its machine."""

NONE = -1
ENDLESS = 2**62
EMPTY = 2**32 - 1
"""A node of `trees` below which no job waits."""
TIME_BINS = 256
MAX_RESULTS = 8
OFFER_BLOCK = 16

# Rows of `scratch`.
KEYS, ORDER, OFFERS, SUBMITTERS, MATCHED_SLOTS, MATCHED_LANES = range(6)
SCRATCH_ROWS = 6

# Columns of the ledger of what is free. STRANDED + a resource is "stranded for want of that resource".
IDLE, DRAINING, SCHEDULING, FRAGMENT, STRANDED = range(5)
WITHHELD = STRANDED + len(RESOURCES)  # Likewise, with a Barrier.
FREE_LINES = WITHHELD + Barrier.NONE.value


class Rule(IntEnum):
    """The programs that each pair of a job form and a slot form has, with their results."""

    REQUEST = 0  # RequestMemory
    RETRY = auto()  # the next RequestMemory after a memory hold
    MATCH = auto()  # all but the comparison of sizes, on an unclaimed slot
    COULD_MATCH = auto()  # its clauses for which an empty slot is the best case: all; on requests; on ImageSize
    REUSE = auto()  # MATCH, on a claimed slot
    CARVE = auto()  # rules.carving.Carving
    JUDGE = auto()  # rules.limits.Verdict
    RANK = auto()  # the three ranks
    OFFER = auto()  # SlotWeight; NEGOTIATOR_SLOT_CONSTRAINT
    CONSUME = auto()  # the cores, memory and disk that the negotiator takes off a slot with a consumption policy
    WHILE_IDLE = auto()  # rules.periodic.Ruling
    WHILE_RUNNING = auto()
    WHILE_HELD = auto()
    VACATE = auto()  # MachineMaxVacateTime
    DRAIN = auto()  # rules.defrag.Appraisal


class Outcome(IntEnum):
    FINISHED = 0
    KILLED = auto()
    EVICTED = auto()


class Ending(IntEnum):
    """Why an attempt ends."""

    FINISHED = 0
    EVICTED = auto()  # from outside, as when its machine leaves
    DRAINED = auto()
    PREEMPTED = auto()  # by the policy, and queued again
    HELD = auto()
    REMOVED = auto()


class Fate(IntEnum):
    NOT_SUBMITTED = 0
    WAITING = auto()
    RUNNING = auto()
    FINISHED = auto()
    HELD = auto()
    LOOPING = auto()
    NO_REQUEST = auto()
    TOO_LARGE = auto()
    UNMATCHED = auto()
    PASSED_OVER = auto()  # still waiting when nothing more could happen
    REFUSED = auto()  # likewise, after a startd had turned its claim down
    WITHHELD = auto()  # likewise, behind its cohort's barrier
    OUTGROWN = auto()  # by its ImageSize
    HELD_BY_STARTD = auto()
    HELD_BY_SCHEDD = auto()
    AWAITS_RELEASE = auto()
    REMOVED = auto()
    REMOVED_AFTER_KILL = auto()
    AWAITS_MACHINE = auto()  # no machine in the pool could take it, but one that joins later could
    MACHINE_GONE = auto()
    REJECTED = auto()  # set before the replay: it never enters the queue


_SIZES = ("i8", SLOT_RESOURCES)

PROGRAM = record(
    start="i8",
    stop="i8",
    results=("u4", MAX_RESULTS),
    reads_changing="?",
    reads_seldom_read="?",
    reads_clock="?",
    stays_true="?",  # as time passes, of its first result
)

JOB = record(  # What never changes is in `columns`, and is read through `engine.job_records`.
    request_bits="i8",
    size_mib="i8",  # the request, rounded up
    usage_kib="i8",  # recorded in an earlier attempt, or NONE
    row="i4",  # in `columns` and the image's tables
    index="i4",  # in `jobs` and `lives`
    lane="i4",
    place="i4",  # in its lane
    starts="i4",
    retries="i4",
    futile_restarts="i4",
    drain_evictions="i1",
    request_tag="i1",
    fate="i1",
    was_refused="?",
)

LIFE = record(  # What only rules that read times and holds need of a job.
    entered_s="f8",
    earlier_wall_s="f8",
    last_slot_mib="i8",
    first_start_s="f8",
    latest_start_s="f8",
    previous_start_s="f8",
    stopped_s="f8",
    last_wall_s="f8",
    claimed_s="f8",
    earlier_usage_kib="i8",
    stops="i4",
    hold=("i4", 2),  # code and subcode
    last_hold=("i4", 2),
    holds="i4",
)

LANE = record(  # One user's jobs that differ, as far as matching goes, only in memory, and a little in disk.
    needs=("i8", len(RESOURCES)),  # for disk, the least of its jobs
    most_disk_kib="i8",
    least_cpus="i8",  # that a slot must have. If that is less than the job needs, MATCH decides
    tree="i8",  # where its tree starts in `trees`
    width="i8",  # the leaves of that tree
    root="i8",  # a node above all jobs that wait, or 0 if none does; the nodes outside it are empty
    height="i8",  # of that node
    jobs="i8",  # where its jobs start in `lane_jobs`
    feasible_mib="i8",  # a size that is known to fit an empty slot
    spell="i8",  # of that slot's kind
    ceiling_mib="i8",  # in this turn, no larger job can match
    kind_ceiling_mib="i8",  # the same for the whole cycle, and for all lanes of which this is the `kind`
    kind_cycle="i8",
    user="i4",
    cohort="i4",
    limit_text="i4",  # a number for its concurrency limits, by which a claim tells what it may take; 0 for none
    schedd="i4",  # its counter, or NONE if schedds have no limit
    form="i4",
    kind="i4",  # the first lane that differs only in its user and cohort
    requeue_lane="i4",
    position="i4",  # in `user_lanes`, while jobs wait
    cursor="i4",  # its place in `next_ranks`, during its user's turn
    alike="?",  # whether a refusal of one job holds for all that are as large or larger
    reads_size="?",  # whether a smaller job may be accepted where a larger one that fits is refused
    size_binds="?",  # whether a slot must have the job's size; if not, MATCH decides
    ranks_slots="?",
    is_policed="?",  # whether periodic expressions apply
)

SLOT = record(
    size=_SIZES,
    free=_SIZES,
    shown=_SIZES,  # what the negotiator takes to be free
    unseen=_SIZES,  # freed, but not advertised until `ad_due_s`
    labelled=("i8", 2),  # cores and MiB that were free after the last cycle
    ad_due_s="f8",
    worklife_s="f8",
    weight="f8",
    rank_before="f4",  # The negotiator narrows its ranks to 32 bits.
    rank_after="f4",
    machine="i4",
    form="i4",
    lines=("i1", 2),  # of what is `labelled`
    partitionable="?",
    offers_leftovers="?",
    has_consumption_policy="?",
    hides_carved_size="?",  # so that the schedd takes a dynamic slot to be as large as its first request
    appraised="?",  # whether `shown`, the weight and the ranks are up to date
    is_seen="?",  # by the negotiator
    is_negotiable="?",
)

MACHINE = record(
    vm_size=("i8", 2),
    vm_free=("i8", 2),
    ram_mib="f8",
    from_s="f8",
    until_s="f8",
    peaks_mib="f8",  # of the attempts that run now
    starting_mib="f8",  # of those that join them at `starting_s`
    starting_s="f8",
    since_s="f8",
    above_ram_s="f8",
    above_ram_mib_s="f8",
    worst_above_ram_mib="f8",
    drain_costs=("f8", 4),  # as rules.attributes.DRAIN_COSTS
    first_slot="i4",
    slot_count="i4",
    claims="i4",
    retiring="i4",  # claims from before the drain
    is_present="?",
    is_draining="?",
    is_spared="?",  # in this poll
)

MOVE = record(at_s="f8", machine="i8")  # It joins the pool, or leaves it.

SPELL = record(from_s="f8", until_s="f8", slot="i8")  # An unbroken time in which the pool has some slot like this one.

CLAIM = record(
    size=_SIZES,
    known_size=_SIZES,  # to the schedd
    born_s="f8",
    retirement_s="f8",  # the age of its job from which the startd may evict it
    weight="f8",
    peak_mib="f8",
    usage_kib="i8",  # to record if the attempt is stopped
    end_s="f8",  # as foreseen
    attempt="i8",
    lane="i4",
    slot="i4",
    user="i4",
    next_spare="i4",
    hold=("i4", 2),  # code and subcode
    ending="i1",
    may_retry="?",
    is_held_by_shadow="?",
    is_in_use="?",
    is_retiring="?",
)

TIMER = record(
    at_s="f8",
    number="u4",  # Of timers that are due together, the one that was set first goes first.
    place="i4",  # in the heap
    previous="i4",  # on the wheel
    next="i4",
)

HEAP_ENTRY = record(at_s="f8", number="u4", owner="i4")

SHAPE = record(needs=("i8", len(RESOURCES)), barrier="i1", is_capped="?")  # of a lane's smallest waiting job

OFFER = record(cpus="i4", mib="i4")

CANDIDATE = record(before="f8", own="f8", after="f8")

ATTEMPT = record(
    matched_s="f8",  # from when it holds its slot
    start_s="f8",
    end_s="f8",
    request_mib="f8",
    peak_mib="f8",  # as far as a limit lets it get
    slot_mib="i4",
    fitted_mib="i4",  # what the slot would be if it were made for this attempt
    slot_cpus="i4",
    fitted_cpus="i4",
    job="i4",
    slot="i4",
    number="i4",
    outcome="i1",
    reused="?",
)

SETTINGS = record(
    first_cycle_s="f8",
    cycle_s="f8",
    claim_delay_s="f8",
    start_delay_s="f8",
    half_life_s="f8",
    stop_fraction="f8",  # of its run time, after which a job passes its limit
    measure_from_s="f8",
    measure_until_s="f8",
    stop_at_s="f8",
    max_futile_restarts="i8",
    ticks_per_s="f8",  # of the timers' wheel
    period_s="f8",  # of the periodic expressions
    poll_s="f8",  # of condor_defrag; 0 if it drains nothing
    drain_quotas=("i8", 3),
    max_draining="i8",
    max_whole="i8",
    is_saturated="?",  # whether jobs are admitted to keep as many cores waiting as the pool has
    drains_gracefully="?",
    starts_while_draining="?",
    ranks_read_job="?",
    depth_first="?",
    has_consumption_policies="?",
    tracks_lives="?",
    books_by_machine="?",
)

TALLY = record(
    now_s="f8",
    ahead_s="f8",  # how far past now a rule is being asked about
    last_ad_due_s="f8",
    next_poll_s="f8",
    measured_s="f8",  # since the start of the window
    bin_s="f8",
    bin="i8",
    waiting=("i8", 2),  # cores and MiB that the waiting jobs ask for
    capped=("i8", 2),  # the part of that in capped cohorts
    main_barrier="i8",  # of the largest of those
    priorities_at_s="f8",  # when a cycle last brought them up to date
    lightest_claim="f8",  # that there has been
    least_weight="f8",  # of any slot in this cycle, claimed or not
    unlabelled=("i8", 2),  # cores and MiB that are free, and that no cycle has yet offered to a waiting job
    labelled=("i8", (2, FREE_LINES)),
    wanted_s=("f8", 2),  # see `machine_ledger`
    labelled_at_s=("f8", 2),  # on that clock
    cycle="i8",  # the last that ran
    next_cycle="i8",  # or NONE while nothing could come of one
    fruitless_cycles="i8",
    matches="i8",  # in this cycle
    opened="i8",  # those of them that have leftovers
    submitted="i8",
    joined="i8",  # draws that joined a backlog
    skipped="i8",  # those that it passed over
    unskipped="i8",  # capped jobs that it had to admit, though they were piling up
    vain_draws="i8",  # jobs in a row that were admitted to a backlog, and that no machine could take
    moves="i8",
    pool_cpus="i8",
    attempts="i8",
    in_heap="i8",  # timers
    on_wheel="i8",
    next_tick="i8",
    draining="i8",  # machines
    effort="i8",  # events, rules asked and slots looked at
    claims_in_use="i8",
    claims_made="i8",
    spare_claim="i8",  # or NONE
    offers="i8",  # that are left in this cycle
    offer_blocks="i8",  # the leaves of their tree
    timers_set="i8",
    trial_sizes=_SIZES,
    candidates=("i8", 2),  # where the match list starts and stops
    random="u8",
    has_labels="?",
)


class JobColumns(NamedTuple):
    """By row of the jobs table. A column of one cell stands for every row."""

    submit_s: Array
    runtime_s: Array
    evicted_after_s: Array
    peak_mib: Array
    """NaN if it was not measured."""
    request_mib: Array
    disk_kib: Array
    lane: Array
    precedence: Array
    """0 for the highest JobPrio."""
    is_rejected: Array


class State(NamedTuple):
    image: Image
    programs: Array
    """By job form, slot form and Rule."""
    settings: Array
    tally: Array
    columns: JobColumns
    jobs: Array
    """In queue order."""
    rows: Array
    """Each job's `row` again, close together for the results to read."""
    admissions_s: Array
    """When each job was admitted to a backlog. Empty if they come at their own times."""
    by_rank: Array
    """The jobs' indices by precedence. Empty if that is the same for all."""
    lives: Array
    """Unless the settings say to track them, all jobs share one."""
    lanes: Array
    lane_jobs: Array
    """Ranks."""
    trees: Array
    users: Array
    user_lanes: Array
    next_ranks: Array
    """During a user's turn, the job to try next in each of their lanes."""
    sharing: Sharing
    slots: Array
    slot_order: Array
    """The order that settles ties."""
    spells: Array
    """Of each kind of slot that matching can tell apart when empty. Those that end last come first."""
    machines: Array
    moves: Array
    """In order of time."""
    claims: Array
    timers: Array
    """By owner: the claims, each job for its periodic expressions, and each again for the machines that it needs."""
    wheel: Array
    heap: Array
    offer_sizes: Array
    offer_tree: Array
    """See `index`."""
    candidates: Array
    """See `offers`."""
    attempts: Array
    free_seconds: Array
    """By time bin, resource and line."""
    machine_seconds: Array
    """By machine, resource and line. Empty unless the settings ask for it."""
    scratch: Array
    sorting_room: Array
    front: Array
    """See `ledger`."""
