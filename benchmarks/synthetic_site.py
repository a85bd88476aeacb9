"""Writes a synthetic site with a real one's variety: python benchmarks/synthetic_site.py FOLDER MACHINES JOBS

Clusters have their own Requirements, request expressions and periodic rules, no two machines detect the same RAM, and
accounting groups share the pool. The history is a replay under the site's config, so its standing is `checked`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import slotwise as sw

RECORDED = Path(__file__).parents[1] / "tests/recordings/samples"
RELEASE, FIRST_SUBMIT_S, LOAD = "25.7", 1_798_000_000, 0.75
_CORES_AND_GIB = np.array([(24, 96), (32, 64), (32, 128), (48, 192), (64, 384)])
_RULES = """\
JOB_DEFAULT_REQUESTMEMORY = 3072
MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {512})
START = TARGET.RequestMemory <= $(DETECTED_MEMORY) / 2 && (MY.Room != "hall0" || TARGET.Owner != "user3")
SYSTEM_PERIODIC_HOLD = JobStatus == 2 && time() - JobCurrentStartDate > 30 * 86400
SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 34 && NumJobStarts < 3
SYSTEM_PERIODIC_REMOVE = JobStatus == 5 && time() - EnteredCurrentStatus > 14 * 86400
GROUP_ACCEPT_SURPLUS = true
"""
_REQUESTS = {
    "{mib}": 0.55,
    "3072": 0.25,
    "max({{{mib}, 2 * (MemoryUsage ?: 0)}})": 0.12,
    "{mib} + 1024 * NumJobStarts": 0.08,
}
_CLAUSES = {
    "true": 0.55,
    "TARGET.OpSysMajorVer >= 9": 0.15,
    'TARGET.Machine != "{host}"': 0.15,
    'TARGET.Machine =!= "{host}" && TARGET.Room != "hall{room}"': 0.1,
    "TARGET.KFlops > {kflops}": 0.05,
}


def recorded_ad(file: str) -> dict[str, str]:
    lines = (RECORDED / file).read_text().split("\n\n")[0].splitlines()
    return {name: value for name, _, value in (line.partition(" = ") for line in lines)}


def config_text(group_count: int) -> str:
    shares = 1 / np.arange(2, group_count + 2)
    quotas = [f"GROUP_QUOTA_DYNAMIC_group{n} = {share:.5f}\n" for n, share in enumerate(0.99 * shares / shares.sum())]
    return f"{_RULES}GROUP_NAMES = {', '.join(f'group{n}' for n in range(group_count))}\n{''.join(quotas)}"


def machines_table(count: int, random: np.random.Generator) -> pd.DataFrame:
    numbers = np.arange(count)
    cpus, gib = _CORES_AND_GIB[numbers % len(_CORES_AND_GIB)].T
    return pd.DataFrame(
        {
            "name": [f"node{number:04}.example.org" for number in numbers],
            "cpus": cpus,
            "ram_mib": 1000 * gib - numbers,
            "disk_kib": random.integers(5 * 10**8, 10**9, count),
            "OpSysMajorVer": np.where(numbers % 6, 9, 8),
            "KFlops": random.integers(10**6, 2 * 10**6, count),
            "Room": [f"hall{number % 7}" for number in numbers],
        }
    )


def jobs_table(
    machines: pd.DataFrame, count: int, user_count: int, group_count: int, random: np.random.Generator
) -> pd.DataFrame:
    sizes = random.choice([1, 4, 15, 120], count, p=[0.7, 0.15, 0.1, 0.05])
    sizes = sizes[: np.cumsum(sizes).searchsorted(count) + 1]
    stock = recorded_ad("condor_history_long.txt")["Requirements"]
    clusters = []
    for number in range(len(sizes)):
        cpus, user = random.choice([1, 2, 8], p=[0.8, 0.1, 0.1]), int(user_count * random.beta(1, 2.5))
        mib = random.choice([1024, 2000, 4096, 6000, random.integers(300, 8000)]) * (2 if cpus > 2 else 1)
        blanks = {"mib": mib, "host": machines["name"][random.integers(len(machines))], "room": random.integers(7)}
        request, clause = (
            random.choice(list(each), p=list(each.values())).format(kflops=10**6 + 97 * number % 10**5, **blanks)
            for each in (_REQUESTS, _CLAUSES)
        )
        patience_s = random.choice([0, 7200, 86400], p=[0.85, 0.1, 0.05])
        clusters.append(
            {
                "ClusterId": 100 + number,
                "user": f"user{user}",
                "group": f"group{user % group_count}",
                "cpus": cpus,
                "request_memory_expr": request,
                "request_disk_kib": 1024 * random.integers(1, 20_000),
                "requirements_expr": stock if clause == "true" else f"({clause}) && {stock}",
                "PeriodicRemove_expr": f"JobStatus == 5 && time() - QDate > {patience_s}" if patience_s else None,
                "submit_s": random.random(),
                "runtime_s": random.lognormal(np.log(2500), 1),
                "peak_memory_mib": min(mib, 3072 if request == "3072" else mib) * random.uniform(0.1, 0.75),
            }
        )
    jobs = pd.DataFrame(clusters).loc[np.arange(len(sizes)).repeat(sizes)[:count]].reset_index(drop=True)
    jobs["ProcId"] = jobs.groupby("ClusterId").cumcount()
    jobs["runtime_s"] = np.ceil(jobs["runtime_s"] * random.uniform(0.6, 1.5, count)).astype(np.int64)
    jobs["peak_memory_mib"] = np.ceil(jobs["peak_memory_mib"] * random.uniform(0.7, 1.3, count)).astype(np.int64)
    span_s = (jobs["cpus"] * jobs["runtime_s"]).sum() / (LOAD * machines["cpus"].sum())
    jobs["submit_s"] = FIRST_SUBMIT_S + (jobs["submit_s"] * span_s).astype(np.int64)
    return jobs


def slot_ad(machine: dict, template: dict[str, str]) -> dict:
    ad = {name: value.replace("node01.example.org", machine["name"]) for name, value in template.items()}
    for resource, column in {"Cpus": "cpus", "Memory": "ram_mib", "Disk": "disk_kib"}.items():
        ad |= dict.fromkeys([resource, f"Total{resource}", f"TotalSlot{resource}"], machine[column])
    ad |= {"DetectedCpus": machine["cpus"], "DetectedMemory": machine["ram_mib"], "Room": f'"{machine["Room"]}"'}
    return ad | {name: machine[name] for name in ("OpSysMajorVer", "KFlops")}


def job_ad(job: dict, template: dict[str, str]) -> dict:
    user, group, start_s = job["user"], job["group"], round(job["start_s"])
    return template | {
        **{name: job[name] for name in ("ClusterId", "ProcId")},
        **dict.fromkeys(["Owner", "AcctGroupUser"], f'"{user}"'),
        **dict.fromkeys(["JobStartDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate"], start_s),
        **dict.fromkeys(["CompletionDate", "EnteredCurrentStatus"], start_s + job["runtime_s"]),
        **dict.fromkeys(["RemoteWallClockTime", "LastRemoteWallClockTime"], float(job["runtime_s"])),
        **dict.fromkeys(["ResidentSetSize", "ResidentSetSize_RAW", "ImageSize_RAW"], 1024 * job["peak_memory_mib"]),
        **dict.fromkeys(["RequestCpus", "CpusProvisioned"], job["cpus"]),
        "GlobalJobId": f'"submit.example.org#{job["ClusterId"]}.{job["ProcId"]}#{job["submit_s"]}"',
        "User": f'"{user}@example.org"',
        "AcctGroup": f'"{group}"',
        "AccountingGroup": f'"{group}.{user}"',
        "QDate": job["submit_s"],
        "CommittedTime": job["runtime_s"],
        "RemoteUserCpu": job["runtime_s"] * job["peak_memory_mib"] % 9973 / 7,
        "Args": f'"input{job["ClusterId"]}-{job["ProcId"]}.dat"',
        "RequestMemory": job["request_memory_expr"],
        "RequestDisk": job["request_disk_kib"],
        "Requirements": job["requirements_expr"],
        "PeriodicRemove": "false" if pd.isna(job["PeriodicRemove_expr"]) else job["PeriodicRemove_expr"],
        "MemoryProvisioned": job["slot_memory_mib"],
        "LastRemoteHost": f'"slot1_1@{job["machine"]}"',
    }


def write_site(folder: Path, machine_count: int, job_count: int, user_count: int = 0, group_count: int = 6) -> None:
    random, config = np.random.default_rng(1), config_text(group_count)
    machines = machines_table(machine_count, random)
    jobs = jobs_table(machines, job_count, user_count or max(machine_count // 2, 30), group_count, random)
    attempts = sw.replay(sw.Policy.parse(config, RELEASE), machines, jobs, seed=1000).attempts
    history = jobs.join(attempts.set_index("job")[["start_s", "slot_memory_mib", "machine"]], how="inner")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.txt").write_text(config)
    for file, recorded, ad_of, table in (
        ("status.txt", "condor_status_long.txt", slot_ad, machines),
        ("history.txt", "condor_history_long.txt", job_ad, history),
    ):
        template = recorded_ad(recorded)
        with (folder / file).open("w") as output:
            for row in table.to_dict("records"):
                output.write("".join(f"{name} = {value}\n" for name, value in ad_of(row, template).items()) + "\n")


if __name__ == "__main__":
    write_site(Path(sys.argv[1]), *map(int, sys.argv[2:]))
