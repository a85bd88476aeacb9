"""Setting up the engine's state, and running it to the end."""

import math
from dataclasses import dataclass

import numpy as np

from slotwise.classad.bytecode import Image
from slotwise.classad.linking import reporting_to
from slotwise.classad.vm import Array
from slotwise.engine import state as layout
from slotwise.engine.accounts import Sharing
from slotwise.engine.loop import advance, seat_jobs
from slotwise.engine.state import CPUS, EMPTY, MEMORY, NONE, SCRATCH_ROWS, JobColumns, State
from slotwise.progress import announced, progress
from slotwise.stopping import raise_if_stopped

# Between batches Python can see Ctrl-C. But after each one the replay has to wait for its turn in the interpreter.
_EFFORT_PER_BATCH = 1_000_000
_CLAIMS_ENDING_PER_TICK = 2
_COMPILING = "Compiling the replay. That is done once, and takes about half a minute."


@dataclass(frozen=True)
class Problem:
    """A replay's inputs. The engine fills in the fields of these records that are its own."""

    image: Image
    programs: Array
    jobs: JobColumns
    lanes: Array
    users: Array
    sharing: Sharing
    slots: Array
    spells: Array
    machines: Array


def simulate(problem: Problem, rows: Array, settings: Array, start_s: float, random: np.random.Generator) -> State:
    """Replay these rows of the jobs, in this order, from `start_s`. The problem is left as it was."""
    raise_if_stopped()
    state = _initial_state(problem, rows, settings, start_s, random)
    if advance.signatures:
        seat_jobs(state)
    else:
        with announced(_COMPILING) as report, reporting_to(report):
            seat_jobs(state)
            advance(state, 0)
    with progress("Replaying") as report:
        while not advance(state, _EFFORT_PER_BATCH):
            raise_if_stopped()
            tally, span_s = state.tally[0], settings["stop_at_s"][0] - start_s
            report(max(min(tally["attempts"] / len(state.jobs), 0.99), (tally["now_s"] - start_s) / max(span_s, 1)))
            if len(state.attempts) - tally["attempts"] <= len(state.claims):
                attempts = np.zeros(len(state.attempts) * 3 // 2 + 2, layout.ATTEMPT)
                attempts.view(np.uint8)[: state.attempts.nbytes] = state.attempts.view(np.uint8)
                state = state._replace(attempts=attempts)
    return state._replace(attempts=state.attempts[: state.tally["attempts"][0]])


def _initial_state(
    problem: Problem, rows: Array, settings: Array, start_s: float, random: np.random.Generator
) -> State:
    lanes, slots, machines = problem.lanes.copy(), problem.slots.copy(), problem.machines.copy()
    jobs, precedence = np.zeros(len(rows), layout.JOB), problem.jobs.precedence
    _lay_out_lanes(lanes, np.bincount(problem.jobs.lane[rows], minlength=len(lanes)))
    machines["is_present"] = (machines["from_s"] <= start_s) & (start_s < machines["until_s"])
    slots["free"] = np.where(machines["is_present"][slots["machine"], None], slots["size"], 0)
    machines["vm_free"], machines["since_s"], moves = machines["vm_size"], start_s, _moves_after(machines, start_s)

    slots["ad_due_s"] = start_s
    machines["slot_count"] = np.bincount(slots["machine"], minlength=len(machines))
    machines["first_slot"] = _starts(machines["slot_count"])

    users = problem.users.copy()
    users["priority_at_s"], users["lanes"] = start_s, _starts(np.bincount(lanes["user"], minlength=len(users)))

    claims = np.zeros(min(int(slots["size"][:, CPUS].sum()), len(jobs)) + 1, layout.CLAIM)

    tally = np.zeros(1, layout.TALLY)
    window_s = (settings["measure_until_s"] - settings["measure_from_s"])[0]
    tally["now_s"], tally["bin_s"] = start_s, window_s / layout.TIME_BINS if np.isfinite(window_s) else 2.0**-4
    tally["cycle"] = tally["next_cycle"] = tally["spare_claim"] = NONE
    tally["random"] = random.integers(2**63)
    tally["next_poll_s"], tally["last_ad_due_s"], tally["lightest_claim"] = np.inf, start_s, np.inf
    timer_owners = len(claims) + (len(jobs) if settings["tracks_lives"][0] else 0) + (len(jobs) if len(moves) else 0)
    settings = settings.copy()
    ends_per_s = len(claims) / max(problem.jobs.runtime_s.mean(), 1.0)
    settings["ticks_per_s"] = 2.0 ** min(round(math.log2(ends_per_s / _CLAIMS_ENDING_PER_TICK)), 10)
    tally["unlabelled"] = slots["free"][:, [CPUS, MEMORY]].sum(axis=0)
    tally["pool_cpus"] = tally["unlabelled"][:, CPUS]
    most_matches = len(claims) if settings["has_consumption_policies"][0] else len(slots)
    longest_list = max(len(slots), len(users), len(problem.sharing.groups), most_matches)
    return State(
        image=problem.image._replace(registers=problem.image.registers.copy()),
        programs=problem.programs,
        settings=settings,
        tally=tally,
        columns=problem.jobs,
        jobs=jobs,
        rows=rows,
        admissions_s=np.empty(len(jobs) if settings["is_saturated"][0] else 0),
        by_rank=np.argsort(precedence[rows], kind="stable") if len(precedence) > 1 else np.zeros(0, np.int64),
        lives=np.zeros(len(jobs) if settings["tracks_lives"][0] else 1, layout.LIFE),
        lanes=lanes,
        lane_jobs=np.empty(len(jobs), np.int32),
        trees=np.full(2 * lanes["width"].sum(), EMPTY, np.uint32),
        users=users,
        next_ranks=np.zeros(len(lanes), np.int64),
        user_lanes=np.zeros(len(lanes), np.int64),
        sharing=_copied(problem.sharing),
        slots=slots,
        slot_order=random.permutation(len(slots)).astype(np.int64),
        spells=problem.spells,
        machines=machines,
        moves=moves,
        claims=claims,
        timers=np.zeros(timer_owners, layout.TIMER),
        wheel=np.full(2 << len(claims).bit_length(), NONE, np.int32),
        heap=np.zeros(timer_owners + 1, layout.HEAP_ENTRY),
        offer_sizes=np.zeros(2 * len(slots) + layout.OFFER_BLOCK, layout.OFFER),
        offer_tree=np.zeros(4 * (len(slots) // layout.OFFER_BLOCK + 1), layout.OFFER),
        candidates=np.zeros(len(slots), layout.CANDIDATE),
        attempts=np.zeros(len(jobs) * 9 // 8 + 2 * len(claims), layout.ATTEMPT),
        free_seconds=np.zeros((layout.TIME_BINS, 2, layout.FREE_LINES)),
        machine_seconds=np.zeros((len(machines) if settings["books_by_machine"][0] else 0, 2, layout.FREE_LINES)),
        scratch=np.zeros((SCRATCH_ROWS, longest_list), np.int64),
        sorting_room=np.zeros((3, max(longest_list, 256)), np.uint32),
        front=np.zeros(len(lanes) + 1, layout.SHAPE),
    )


def _copied(sharing: Sharing) -> Sharing:
    arrays = {name: each.copy() for name, each in sharing._asdict().items() if name != "image"}
    return Sharing(image=sharing.image._replace(registers=sharing.image.registers.copy()), **arrays)


def _moves_after(machines: Array, start_s: float) -> Array:
    rows = np.flatnonzero(machines["from_s"] < machines["until_s"])
    moves = np.zeros(2 * len(rows), layout.MOVE)
    moves["at_s"] = np.concatenate([machines["until_s"][rows], machines["from_s"][rows]])
    moves["machine"] = np.tile(rows, 2)
    moves = moves[(start_s < moves["at_s"]) & (moves["at_s"] < math.inf)]
    return moves[np.argsort(moves["at_s"], kind="stable")]


def _starts(lengths: Array) -> Array:
    return np.cumsum(lengths) - lengths


def _lay_out_lanes(lanes: Array, counts: Array) -> None:
    """Give each lane room for its jobs, and its tree. A requeue lane has the same places as its source."""
    lanes["jobs"], lanes["width"] = _starts(counts), 2 ** np.ceil(np.log2(np.maximum(counts, 1)))
    sources = np.flatnonzero(counts)
    for field in ("jobs", "width"):
        lanes[field][lanes["requeue_lane"][sources]] = lanes[field][sources]
    lanes["tree"], lanes["kind_cycle"] = 2 * _starts(lanes["width"]), NONE
