"""The variables that the rules read."""

from slotwise.classad.tree import Variable

JOB, SLOT = "job", "slot"

REQUEST_MEMORY = Variable(JOB, "RequestMemory")
USAGE_KIB = Variable(JOB, "ResidentSetSize_RAW")
STARTS = Variable(JOB, "NumJobStarts")
RETRIES = Variable(JOB, "RetryRequestMemoryIndex")
CPUS = Variable(SLOT, "Cpus")
MEMORY = Variable(SLOT, "Memory")
DISK = Variable(SLOT, "Disk")
GPUS = Variable(SLOT, "GPUs")
VM_MEMORY = Variable(SLOT, "VM_Memory")
VM_COUNT = Variable(SLOT, "VM_AvailNum")

CHANGING = (CPUS, MEMORY, DISK, GPUS, VM_MEMORY, VM_COUNT, REQUEST_MEMORY, USAGE_KIB, STARTS, RETRIES)
"""All that changes in a replay, in the order of the VM's first registers. The first six are the resources."""

REQUEST_CPUS = Variable(JOB, "RequestCpus")
REQUEST_DISK = Variable(JOB, "RequestDisk")
REQUEST_GPUS = Variable(JOB, "RequestGPUs")
REQUEST_VM_MEMORY = Variable(JOB, "JobVMMemory")
SUBMITTED_IMAGE_KIB = Variable(JOB, "ImageSize")
