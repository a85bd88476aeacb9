"""Small pools and histories for tests."""

import pandas as pd

import slotwise as sw

PARTITIONABLE = "SLOT_TYPE_1 = 100%\nSLOT_TYPE_1_PARTITIONABLE = true\nNUM_SLOTS_TYPE_1 = 1\n"
INSTANT = sw.Assumptions(claim_delay_s=0, start_delay_s=0)
"""For cases worked by hand, in which the time that a start takes is beside the point."""


def policy(text="", release="25.7", **knobs):
    return sw.Policy.parse(text, release=release).updated(**knobs)


def machine(cpus, ram_mib, **columns):
    return pd.DataFrame([{"name": "node", "cpus": cpus, "ram_mib": ram_mib, **columns}])


def jobs(requests_mib, **columns):
    """One-core jobs of an hour, all submitted at 0, unless the columns say otherwise."""
    requests = pd.Series(requests_mib, dtype=float)
    return pd.DataFrame({"submit_s": 0, "runtime_s": 3600, "cpus": 1, "request_memory_mib": requests, **columns})


def lines(run, resource):
    """The ledger lines that are not empty, as mean MiB or mean cores over the window."""
    table = run.ledger[(run.ledger["resource"] == resource) & (run.ledger["amount"] > 1e-12)]
    per_hour = (1024 if resource == "memory" else 1) * 3600 / (run.window[1] - run.window[0])
    return {f"{row.line} {row.limited_by}".strip(): round(row.amount * per_hour, 6) for row in table.itertuples()}
