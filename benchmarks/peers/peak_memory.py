"""This process's peak memory. getrusage would also count what its parent had when it started."""

import re
from pathlib import Path


def peak_gb() -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9
