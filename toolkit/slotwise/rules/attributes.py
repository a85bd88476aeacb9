"""The variables that the rules read, and the codes that they give."""

from enum import IntEnum

from slotwise.classad.tree import Variable

JOB, SLOT = "job", "slot"

CPUS = Variable(SLOT, "Cpus")
MEMORY = Variable(SLOT, "Memory")
DISK = Variable(SLOT, "Disk")
GPUS = Variable(SLOT, "GPUs")
VM_MEMORY = Variable(SLOT, "VM_Memory")
VM_COUNT = Variable(SLOT, "VM_AvailNum")
REQUEST_MEMORY = Variable(JOB, "RequestMemory")
USAGE_KIB = Variable(JOB, "ResidentSetSize_RAW")
STARTS = Variable(JOB, "NumJobStarts")
RETRIES = Variable(JOB, "RetryRequestMemoryIndex")

NOW_S = Variable(JOB, "CurrentTime")
QUEUED_S = Variable(JOB, "QDate")
ENTERED_S = Variable(JOB, "EnteredCurrentStatus")
EARLIER_WALL_S = Variable(JOB, "RemoteWallClockTime")
LAST_SLOT_MIB = Variable(JOB, "MemoryProvisioned")
HOLDS = Variable(JOB, "NumHolds")
HOLD_CODE = Variable(JOB, "HoldReasonCode")
HOLD_SUBCODE = Variable(JOB, "HoldReasonSubCode")
LAST_HOLD_CODE = Variable(JOB, "LastHoldReasonCode")
LAST_HOLD_SUBCODE = Variable(JOB, "LastHoldReasonSubCode")
DRAINING = Variable(SLOT, "Draining")
FIRST_START_S = Variable(JOB, "JobStartDate")
LATEST_START_S = Variable(JOB, "JobCurrentStartDate")
PREVIOUS_START_S = Variable(JOB, "JobLastStartDate")
STOPPED_S = Variable(JOB, "LastVacateTime")
LAST_WALL_S = Variable(JOB, "LastRemoteWallClockTime")
CLAIMED_S = Variable(JOB, "EnteredCurrentState")
"""Of the claim in which the job runs."""
EARLIER_USAGE_KIB = Variable(JOB, "EarlierResidentSetSize")
"""What was on record when this attempt began."""
OF_ATTEMPTS = (FIRST_START_S, LATEST_START_S, PREVIOUS_START_S, STOPPED_S, LAST_WALL_S, CLAIMED_S, EARLIER_USAGE_KIB)
SELDOM_READ = (
    *(NOW_S, QUEUED_S, ENTERED_S, EARLIER_WALL_S, LAST_SLOT_MIB, HOLDS),
    *(HOLD_CODE, HOLD_SUBCODE, LAST_HOLD_CODE, LAST_HOLD_SUBCODE, DRAINING),
    *OF_ATTEMPTS,
)
"""The engine fills these in only for a rule that reads one."""

DRAIN_COSTS = tuple(
    Variable(SLOT, f"ExpectedMachine{schedule}Draining{cost}")
    for cost in ("Badput", "Completion")
    for schedule in ("Graceful", "Quick")
)

CHANGING = (
    *(CPUS, MEMORY, DISK, GPUS, VM_MEMORY, VM_COUNT),
    *(REQUEST_MEMORY, USAGE_KIB, STARTS, RETRIES),
    *SELDOM_READ,
    *DRAIN_COSTS,
)
"""All that changes in a replay, in the order of the VM's first registers. The first six are the resources."""

REQUEST_CPUS = Variable(JOB, "RequestCpus")
REQUEST_DISK = Variable(JOB, "RequestDisk")
REQUEST_GPUS = Variable(JOB, "RequestGPUs")
REQUEST_VM_MEMORY = Variable(JOB, "JobVMMemory")
SUBMITTED_IMAGE_KIB = Variable(JOB, "ImageSize")

# Values of HoldReasonCode, and the subcodes that say which resource ran out.
JOB_POLICY_HOLD, STARTD_HOLD, SYSTEM_POLICY_HOLD, OUT_OF_RESOURCES_HOLD = 3, 21, 26, 34
JOB_DURATION_HOLD, EXECUTE_DURATION_HOLD = 46, 47
MEMORY_SUBCODE, DISK_SUBCODE = 102, 104

HOLDS_COUNTED_BY_SHADOW = 3
"""What a periodic hold of a running job adds to NumHolds: the shadow repeats it at each last word from the starter."""

UNIVERSES = {"standard": 1, "vanilla": 5, "scheduler": 7, "grid": 9, "java": 10, "parallel": 11, "local": 12, "vm": 13}
UNIVERSES_WITHOUT_SLOTS = tuple(UNIVERSES[name] for name in ("scheduler", "grid", "local"))


class Action(IntEnum):
    """What a periodic expression does to a job."""

    NONE = 0
    VACATE = 1
    HOLD = 2
    RELEASE = 3
    REMOVE = 4
