"""The machines and jobs that the exercises speak of."""

from typing import Any

import pandas as pd

from slotwise.inputs import samples
from slotwise.policy.policy import Policy

STOCK = Policy(samples.RELEASE)


def machine(cpus: int, ram_mib: int) -> pd.DataFrame:
    return pd.DataFrame({"name": ["node"], "cpus": cpus, "ram_mib": ram_mib})


def jobs_at_once(count: int, **columns: Any) -> pd.DataFrame:
    return pd.DataFrame({"submit_s": [0] * count, "runtime_s": 3600, "cpus": 1, **columns})


NODE, DEFAULTS_NODE, OVERCOMMIT_NODE = machine(16, 32768), machine(8, 16384), machine(32, 64364)
PCS = pd.DataFrame({"name": ["small", "medium", "large"], "cpus": [2, 4, 8], "ram_mib": [2048, 4096, 8192]})
