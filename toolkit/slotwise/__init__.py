"""See what an HTCondor memory policy does to your machines and jobs before you deploy it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slotwise.classad.evaluator import evaluate
    from slotwise.classad.values import ERROR, UNDEFINED
    from slotwise.errors import InputError, InputWarning
    from slotwise.inputs import samples
    from slotwise.inputs.readers import read_jobs, read_machines
    from slotwise.policy.policy import Policy
    from slotwise.studies.assumptions import Assumptions
    from slotwise.studies.explain import explain
    from slotwise.studies.replay import replay
    from slotwise.studies.run import Run
    from slotwise.studies.slots import slots
    from slotwise.studies.vms import vms
    from slotwise.views.explorer import explore

__all__ = [
    "ERROR",
    "UNDEFINED",
    "Assumptions",
    "InputError",
    "InputWarning",
    "Policy",
    "Run",
    "evaluate",
    "explain",
    "explore",
    "read_jobs",
    "read_machines",
    "replay",
    "samples",
    "slots",
    "vms",
]

# Names load on first use, because numba, SymPy and Altair take seconds to import.
_HOMES = {
    "ERROR": "classad.values",
    "UNDEFINED": "classad.values",
    "Assumptions": "studies.assumptions",
    "InputError": "errors",
    "InputWarning": "errors",
    "Policy": "policy.policy",
    "Run": "studies.run",
    "backtest": "studies.backtest",
    "evaluate": "classad.evaluator",
    "explain": "studies.explain",
    "explore": "views.explorer",
    "formula": "studies.formula",
    "mix": "inputs.mix",
    "profile": "studies.profile",
    "read_jobs": "inputs.readers",
    "read_machines": "inputs.readers",
    "replay": "studies.replay",
    "slots": "studies.slots",
    "vms": "studies.vms",
}


def __getattr__(name: str) -> Any:
    if name == "samples":
        return import_module("slotwise.inputs.samples")
    if name not in _HOMES:
        raise AttributeError(f"module 'slotwise' has no attribute {name!r}")
    return getattr(import_module(f"slotwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
