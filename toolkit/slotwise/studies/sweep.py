"""Policies over a grid of knob values."""

import hashlib
import itertools
import json
import math
import os
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from slotwise.errors import InputError, Place, excerpt
from slotwise.figures import counted
from slotwise.metrics.measures import FIGURES
from slotwise.metrics.never_started import COUNTED_AS_TODAY
from slotwise.metrics.noise import core_count, noise, seeds_from
from slotwise.metrics.ram_risk import RISK_SEEDS
from slotwise.metrics.standing import backtest_if_recorded, footing
from slotwise.metrics.testbed import RISK_HIGH, RISK_LOW, Testbed
from slotwise.metrics.unsettled import unsettled
from slotwise.model.assumptions import Assumptions
from slotwise.model.pool import Pool, build_pool
from slotwise.policy.knobs import canonical, knob_named, unprefixed
from slotwise.policy.policy import Policy
from slotwise.progress import progress, working
from slotwise.results import Inputs, Result, as_plain
from slotwise.saving import as_path, refuse_an_input
from slotwise.stopping import threads

MAX_POINTS = 10_000
_FACTORS = (1, 1.25, 1.5, 1.75, 2, 2.5, 3)
Row = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Result):
    study = "sweep"
    parts = ("verdict", "standing", "cautions", "knobs", "is_complete", "table", "notes")

    inputs: Inputs
    verdict: str
    standing: str
    """checked, unchecked or contradicted: whether today's policy, replayed, reproduces the history."""
    cautions: list[str]
    knobs: list[str]
    table: pd.DataFrame
    """A row for each point: the knobs; each figure of `compare` as a mean, with its `_noise`; risk_low and risk_high;
    `assumed`, for a point with a line whose effect is not replayed; and `error`, for one that HTCondor would refuse."""
    is_complete: bool
    """False if it was interrupted. The table then has the points that were finished."""
    notes: list[str]


@working("Sweeping")
def sweep(
    policy: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame,
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    baseline: Policy | None = None,
    seed: int = 0,
    seeds: int = 3,
    client: Any = None,
    workers: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    assumptions: Assumptions | None = None,
    **knobs: Sequence[Any],
) -> Sweep:
    """Try every combination of the knobs' values on top of a policy.

    Args:
        policy: the config and its release.
        machines: the inventory, as `read_machines` gives it.
        jobs: the history, as `read_jobs` or `mix` gives it.
        grid: values by knob. A name of your own, such as FACTOR, is a macro for the policy.
        baseline: the policy under which the jobs ran, if that is not `policy`.
        seed: sets the phase of the negotiation cycle, and settles ties. Each value gives other replays.
        seeds: how many replays each figure is a mean of.
        client: a Dask client, on whose workers to run.
        workers: without a client, how many of this machine's cores to use. By default all.
        checkpoint: a file that keeps each finished point, so that the same sweep goes on where it stopped.
        assumptions: what a history does not say; see `Assumptions`.
        knobs: more of the grid, as keywords.

    Returns:
        A Sweep, with a row for each point in `.table`.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> len(sw.sweep(today, machines, jobs, MEMORY=[64_000, 97_500], CLAIM_WORKLIFE=[0, 1200]).table)
    4
    """
    axes = _axes({**(grid or {}), **knobs}, policy)
    testbed = Testbed(baseline or policy, machines, jobs, seeds_from(seed, seeds, 1), assumptions)
    start = testbed.prepared(policy) if baseline else testbed.baseline
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    inputs = Inputs.of(
        policy,
        machines,
        jobs,
        baseline=baseline,
        vary=[f"{name}={';'.join(map(str, axes[name]))}" for name in axes],
        seed=seed,
        seeds=seeds,
    ).called_with(grid=axes, assumptions=assumptions)
    if checkpoint:
        refuse_an_input(as_path(checkpoint), inputs.files)
    ground = footing(testbed.baseline, start, backtest_if_recorded(testbed.baseline, seed))
    store = _Checkpoint(checkpoint, f"{inputs.checksums()}{testbed.seeds}{assumptions}" if checkpoint else "")
    rows = {number: row for number, point in enumerate(points) if (row := store.get(point))}
    wanted = {number: policy.overridden(point) for number, point in enumerate(points) if number not in rows}
    results = _on_dask(client, testbed, wanted) if client else _on_threads(workers or core_count(), testbed, wanted)
    with suppress(KeyboardInterrupt), progress(f"Trying {counted(len(points), 'point')}") as report, closing(results):
        for number, row in results:
            rows[number] = row
            store.put(points[number], row)
            report(len(rows) / len(points))
    figures = [*(name + ending for name in FIGURES for ending in ("", "_noise")), RISK_LOW, RISK_HIGH]
    table = pd.DataFrame(
        [points[number] | rows[number] for number in sorted(rows)], columns=[*axes, *figures, "assumed", "error"]
    )
    table = table.astype(dict.fromkeys(figures, np.float64) | {"assumed": "str", "error": "str"})
    cautions = [*ground.cautions, *(each for number in sorted(rows) for each in rows[number].get("cautions", []))]
    cautions = list(dict.fromkeys(cautions))
    notes = [*cautions, *start.notes]
    if len(rows) < len(points):
        notes.insert(0, f"The sweep was interrupted after {len(rows):,} of {counted(len(points), 'point')}.")
    verdict = ground.stated(_verdict(table, sum(bool(row.get("jobs_shut_out")) for row in rows.values())))
    return Sweep(inputs, verdict, ground.standing, cautions, list(axes), table, len(rows) == len(points), notes)


def _verdict(table: pd.DataFrame, points_that_shut_out: int) -> str:
    sentences = [f"The sweep has {counted(len(table), 'point')}."]
    if points_that_shut_out:
        sentences.append(f"At {points_that_shut_out:,} of them, jobs that start today would never start.")
    if assumed := table["assumed"].count():
        sentences.append(f"At {assumed:,} of them, the figures leave out a part of the change.")
    return " ".join(sentences)


def overcommit_factor(pool: Pool) -> float:
    """MEMORY over RAM, for all machines together."""
    totals = pool.machines[["total_memory_mib", "reserved_mib", "ram_mib"]].sum()
    return round(float((totals["total_memory_mib"] + totals["reserved_mib"]) / totals["ram_mib"]), 2)


def overcommit_sweep(
    policy: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame,
    factors: Sequence[float] | None = None,
    baseline: Policy | None = None,
    seed: int = 0,
    assumptions: Assumptions | None = None,
) -> pd.DataFrame:
    """A sweep's table, with MEMORY at each `factor` times the RAM. The policy's own joins the usual factors."""
    if not factors:
        factors = (*_FACTORS, overcommit_factor(build_pool(policy, machines, baseline)))
    factors = sorted(set(factors))
    memory = [f"{factor} * $(DETECTED_MEMORY)" for factor in factors]
    table = sweep(
        policy, machines, jobs, MEMORY=memory, baseline=baseline, seed=seed, seeds=RISK_SEEDS, assumptions=assumptions
    ).table
    return table.assign(factor=table["MEMORY"].map(dict(zip(memory, factors, strict=True))))


def _axes(grid: Mapping[str, Any], policy: Policy) -> dict[str, list[Any]]:
    axes = {}
    for name, values in grid.items():
        if (
            isinstance(values, str | Mapping)
            or not np.iterable(values)
            or not (listed := list(itertools.islice(values, MAX_POINTS + 1)))
        ):
            raise InputError(f"{excerpt(values)} is no list of values for {name}", "Write [first, second, ...]")
        axes[name] = list(dict.fromkeys(as_plain(listed)))
    if not axes or math.prod(map(len, axes.values())) > MAX_POINTS:
        raise InputError(
            f"a sweep takes 1 to {MAX_POINTS:,} points", 'Give a grid such as {"CLAIM_WORKLIFE": [0, 1200]}'
        )
    known = f"{getattr(policy, 'statements', '')} {list(axes.values())}".upper()
    for name in axes:
        if not knob_named(canonical(unprefixed(name))) and f"({name.upper()}" not in known:
            raise InputError(
                f"{excerpt(name)} is no knob that Slotwise models, and no knob reads it", "Check its spelling"
            )
    return axes


def measure_point(testbed: Testbed, policy: Policy) -> Row:
    try:
        simulation = testbed.prepared(policy)
        is_measured = simulation.intake.jobs["peak_memory_mib"].notna().any()
        samples, _, jobs_shut_out = testbed.tried(simulation, slots_mib=testbed.slots_mib if is_measured else None)
    except InputError as error:
        return {"error": str(error)}
    row = samples.mean().to_dict() | noise(samples[list(FIGURES)]).add_suffix("_noise").to_dict()
    if not is_measured:
        row[RISK_LOW] = row[RISK_HIGH] = None
    open_lines = unsettled(testbed.baseline, simulation)
    cautions = [*map(str, open_lines), *([COUNTED_AS_TODAY] if jobs_shut_out else [])]
    assumed = ", ".join(dict.fromkeys(each.knob or each.kind for each in open_lines)) or None
    return as_plain(row | {"assumed": assumed, "cautions": cautions, "jobs_shut_out": jobs_shut_out})


def _on_threads(workers: int, testbed: Testbed, points: Mapping[int, Policy]) -> Generator[tuple[int, Row], None, None]:
    with threads(workers) as start:
        futures = {start(measure_point, testbed, point): number for number, point in points.items()}
        yield from ((futures[future], future.result()) for future in as_completed(futures))


def _on_dask(client: Any, testbed: Testbed, points: Mapping[int, Policy]) -> Generator[tuple[int, Row], None, None]:
    import distributed

    # As a task, and not scattered, the testbed is kept by the scheduler and so outlives any worker.
    shared = client.submit(_itself, testbed, pure=False)
    futures = {client.submit(measure_point, shared, point, pure=False): number for number, point in points.items()}
    try:
        yield from (
            (futures[future], future.result()) for future in distributed.as_completed(futures, loop=client.loop)
        )
    finally:
        client.cancel([shared, *futures])


def _itself(testbed: Testbed) -> Testbed:
    return testbed


class _Checkpoint:
    """A line of JSON for each finished point, under a digest of all that decides it."""

    def __init__(self, path: str | os.PathLike[str] | None, context: str) -> None:
        self._path, self._context = as_path(path) if path else None, context
        self._rows: dict[str, Row] = {}
        if self._path and self._path.exists():
            lines = self._path.read_text(encoding="utf-8", errors="replace").strip().splitlines()
            if not all(line.startswith('{"point":'[: len(line)]) for line in lines):
                raise InputError("is not a sweep's checkpoint", "Name another file", Place(str(path)))
            for line in lines:
                with suppress(ValueError):  # A line may have been cut short.
                    entry = json.loads(line)
                    self._rows[entry["point"]] = entry["row"]

    def _key(self, point: Row) -> str:
        return hashlib.sha256(f"{self._context}{point}".encode()).hexdigest()

    def get(self, point: Row) -> Row | None:
        row = self._rows.get(self._key(point), {})
        return row if row.keys() >= FIGURES.keys() else None

    def put(self, point: Row, row: Row) -> None:
        if self._path and "error" not in row:
            try:
                with self._path.open("a", encoding="utf-8") as file:
                    file.write("\n" + json.dumps({"point": self._key(point), "row": row}, separators=(",", ":")))
            except OSError as error:
                raise InputError(
                    f"cannot be written ({error.strerror})", "Name another file", Place(str(self._path))
                ) from None
