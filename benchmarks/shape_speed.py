"""Times a replay on sites of unusual shapes, and prints JSON: python benchmarks/shape_speed.py"""

import json
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import slotwise as sw
from study_speed import seconds
from synthetic_site import RELEASE, config_text, jobs_table, machines_table

MACHINES, JOBS = 200, 60_000


def site(user_count: int = 100, group_count: int = 6) -> tuple[sw.Policy, pd.DataFrame, pd.DataFrame]:
    random = np.random.default_rng(2)
    machines = machines_table(MACHINES, random)
    jobs = jobs_table(machines, JOBS, user_count, group_count, random)
    return sw.Policy.parse(config_text(group_count), RELEASE), machines, jobs


def with_own_requirements() -> tuple[sw.Policy, pd.DataFrame, pd.DataFrame]:
    policy, machines, jobs = site()
    hosts = machines["name"].tolist()

    def clause(cluster: int) -> str:
        avoided = (hosts[cluster * step % MACHINES] for step in range(1, 2 + cluster % 5))
        return " && ".join([f"TARGET.KFlops > {10**6 - cluster}", *(f'TARGET.Machine != "{each}"' for each in avoided)])

    own = jobs["ClusterId"].map({cluster: clause(cluster) for cluster in jobs["ClusterId"].unique()})
    return policy, machines, jobs.assign(requirements_expr=own + " && " + jobs["requirements_expr"])


def with_own_configs(folder: Path) -> tuple[sw.Policy, pd.DataFrame, pd.DataFrame]:
    _, machines, jobs = site()
    (folder / "common").write_text(config_text(6))
    for number, name in enumerate(machines["name"]):
        lines = [f"RESERVED_MEMORY = {1024 + number}", f"CLAIM_WORKLIFE = {1200 + number}", "STARTD_ATTRS = Keeper"]
        lines += [f'Keeper = "user{number % 100}"', "START = $(START) && (Owner == Keeper || RequestCpus < 16)"]
        (folder / name).write_text("\n".join(lines))
    execute = {name: folder / name for name in machines["name"]}
    return sw.Policy.read(folder / "common", release=RELEASE, execute=execute), machines, jobs


def replay_s(today: sw.Policy, machines: pd.DataFrame, jobs: pd.DataFrame) -> float:
    policies = [today.updated(JOB_DEFAULT_REQUESTMEMORY=2000 + number) for number in range(5)]
    return statistics.median(
        seconds(lambda each=each: sw.replay(each, machines, jobs, baseline=today).ledger) for each in policies
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sites = {"requirements": with_own_requirements(), "configs": with_own_configs(Path(scratch))}
    sites = {"usual": site(), **sites, "users": site(2000, 100)}
    print(json.dumps({name: replay_s(*each) for name, each in sites.items()}))
