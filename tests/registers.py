"""Reading back what the VM leaves in a register."""

import numpy as np

from slotwise import ERROR, UNDEFINED
from slotwise.classad import vm


def untagged(tag, bits):
    if tag == vm.REAL:
        return float(np.int64(bits).view(np.float64))
    return {vm.INTEGER: int(bits), vm.BOOLEAN: bool(bits), vm.UNDEFINED: UNDEFINED}.get(tag, ERROR)
