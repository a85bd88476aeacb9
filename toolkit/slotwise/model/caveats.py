"""What a reader of a replay must know about its inputs."""

import pandas as pd

from slotwise.classad.tree import UNDEFINED_LITERAL
from slotwise.figures import counted
from slotwise.model.pool import Pool
from slotwise.policy.config import Config
from slotwise.rules import defrag
from slotwise.rules.schedd.periodic import untested_knobs


def caveats(config: Config, pool: Pool, jobs: pd.DataFrame) -> list[str]:
    def marked(column: str) -> int:
        return int(jobs[column].notna().sum()) if column in jobs else 0

    found = []
    if unmeasured := len(jobs) - marked("peak_memory_mib"):
        found.append(f"The replay never kills the {counted(unmeasured, 'job')} with no measured peak.")
    if bounded := int(jobs["peak_is_lower_bound"].sum()) if "peak_is_lower_bound" in jobs else 0:
        found.append(f"For {counted(bounded, 'job')} the peak is only a lower bound: a larger slot may not be enough.")
    if "recorded_outcome" in jobs and (count := int((jobs["recorded_outcome"] == "killed").sum())):
        found.append(f"For {counted(count, 'killed job')}, the history has only the run time up to the kill.")
    if count := marked("recorded_earlier_kills"):
        found.append(
            f"For {counted(count, 'job')}, a retry has overwritten the request that was too small. The replay starts "
            "from a later request. It adds the killed run's time to the job, and counts no kill."
        )
    if marked("retry_request_memory") and not config.release.has_memory_retries:
        found.append("This release has no retry_request_memory, so the jobs' retries are ignored.")
    if marked("vm_memory_mib") and not any(startd.vm_memory_mib for startd in pool.startds):
        found.append(f"VM_MEMORY is not set, so no machine takes the {counted(marked('vm_memory_mib'), 'VM job')}.")
    if config.release.swaps_at_the_limit and "hard" in (config.description("CGROUP_MEMORY_LIMIT_POLICY") or ""):
        found.append("In this release a job at its limit may go on in swap. The replay kills it, as without swap.")
    if config.release.counts_page_cache and "recorded_start_s" in jobs:
        found.append("Under cgroup v2 this release counts page cache as usage, so recorded peaks may be too high.")
    found += [
        f"HTCondor never tests {knob}, nor does the replay: {why}." for knob, why in untested_knobs(config).items()
    ]
    if not config.release.autoclusters_read_requirements:
        found.append("Before 6.7.19 a job that fits nowhere can block its user's later jobs. The replay tries them.")
    if count := marked("TimerRemove"):
        found.append(f"The TimerRemove of {counted(count, 'job')} is not replayed.")
    is_unlimited = any(startd.cgroup_limit_mib == UNDEFINED_LITERAL for startd in pool.startds)
    if is_unlimited and (count := marked("WantDockerImage")):
        found.append(f"If docker runs the container of {counted(count, 'job')}, it sets a limit that the replay lacks.")
    if config.number(defrag.RATE, 0) > 0 and not defrag.read_defrag(config):
        cause = "DAEMON_LIST lacks DEFRAG" if defrag.is_left_out_of_daemon_list(config) else "it rounds down to none"
        found.append(f"{defrag.RATE} drains no machine: {cause}.")
    return found
