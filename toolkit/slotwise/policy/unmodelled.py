"""Config lines that could change a result, and that Slotwise does not model."""

import re

from slotwise.errors import excerpt
from slotwise.policy.config import Config

_TOPICS = {
    r"JOB_TRANSFORM_NAMES|SUBMIT_REQUIREMENT_NAMES": "job transforms and submit requirements",
    r"APPEND_(REQ|RANK)\w*|DEFAULT_RANK\w*|SUBMIT_(ATTRS|EXPRS)|JOB_DEFAULT_REQUESTDISK": "other additions to jobs",
    r"SYSTEM_PERIODIC_(HOLD|RELEASE|REMOVE|VACATE)(_NAMES)?": "the schedd's periodic expressions",
    r"(SLOT_TYPE_\d+_)?CONSUMPTION_POLICY": "consumption policies",
    r"NEGOTIATOR_(DEPTH_FIRST|SLOT_CONSTRAINT|JOB_CONSTRAINT|IGNORE_USER_PRIORITIES)": "this way of negotiating",
    r"GROUP_NAMES": "accounting groups",
    r"CONCURRENCY_LIMIT_DEFAULT\w*|MAX_JOBS_RUNNING|MAX_RUNNING_JOBS\w*|JOB_START_DELAY": "limits on running jobs",
    r"PREEMPTION_REQUIREMENTS|ALLOW_PSLOT_PREEMPTION|(SLOT_TYPE_\d+_)?RANK": "preemption by rank or priority",
    r"SLOT\d+_(?!EXECUTE$|USER$)\w+": "settings for a single slot",
    r"MEMORY_USAGE_METRIC": "other measures of usage",
    r"SUSPEND": "suspension",
    r"DEFRAG_DRAINING_MACHINES_PER_HOUR": "draining",
    r"SLOT_TYPE_\d+_BACKFILL": "backfill slots",
    r"MACHINE_RESOURCE_(?!(INVENTORY_)?GPUS$)\w+": "custom resources",
    r"MAX_NUM_CPUS|DISK|RESERVED_DISK": "changes to the inventory's cores and disk by this knob",
}
_WITHOUT_EFFECT = {"", "false", "0", "0.0", "undefined", "((residentsetsize+1023)/1024)"}


def unmodelled_lines(config: Config) -> list[str]:
    """A sentence for each."""
    found = [(omission.place, omission.line.removeprefix("# "), omission.reason) for omission in config.omissions]
    for name, setting in config.settings.items():
        for pattern, topic in _TOPICS.items():
            if re.fullmatch(pattern, name.rpartition(".")[2]) and setting.raw.lower() not in _WITHOUT_EFFECT:
                found.append((setting.place, f"{name} = {setting.raw}", f"Slotwise does not model {topic}"))
    return [
        f"Left out: {excerpt(line)}{f' ({place})' if str(place) else ''}: {reason}." for place, line, reason in found
    ]
