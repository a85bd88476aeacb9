"""See what an HTCondor memory policy does to your machines and jobs before you deploy it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slotwise.classad.evaluator import evaluate as evaluate
    from slotwise.classad.values import ERROR as ERROR
    from slotwise.classad.values import UNDEFINED as UNDEFINED
    from slotwise.errors import InputError as InputError
    from slotwise.errors import InputWarning as InputWarning
    from slotwise.inputs import samples as samples
    from slotwise.inputs.mix import mix as mix
    from slotwise.inputs.presence import with_presence as with_presence
    from slotwise.inputs.readers import read_jobs as read_jobs
    from slotwise.inputs.readers import read_machines as read_machines
    from slotwise.model.assumptions import Assumptions as Assumptions
    from slotwise.policy.policy import Policy as Policy
    from slotwise.results import Scenario as Scenario
    from slotwise.simulation.run import Run as Run
    from slotwise.studies.advise.advise import advise as advise
    from slotwise.studies.backtest import backtest as backtest
    from slotwise.studies.check.check import check as check
    from slotwise.studies.check.finding import Finding as Finding
    from slotwise.studies.compare import compare as compare
    from slotwise.studies.diagnose.diagnose import diagnose as diagnose
    from slotwise.studies.explain.explain import explain as explain
    from slotwise.studies.formula import formula as formula
    from slotwise.studies.profile import profile as profile
    from slotwise.studies.recommend.recommend import recommend as recommend
    from slotwise.studies.recommend.search import Limits as Limits
    from slotwise.studies.replay import replay as replay
    from slotwise.studies.risk import risk as risk
    from slotwise.studies.rollout import rollout as rollout
    from slotwise.studies.saved import Study as Study
    from slotwise.studies.site.read import read_site as read_site
    from slotwise.studies.slots import slots as slots
    from slotwise.studies.sweep import sweep as sweep
    from slotwise.studies.verify.verify import verify as verify
    from slotwise.studies.vms import vms as vms
    from slotwise.views.charts import gallery
    from slotwise.views.explorer.explorer import explore as explore
    from slotwise.views.report import report as report

    charts = gallery

# Names load on first use, because numba, SymPy and Altair take seconds to import.
_MODULES = {"charts": "views.charts.gallery", "samples": "inputs.samples"}
_HOMES = {
    "Assumptions": "model.assumptions",
    "ERROR": "classad.values",
    "Finding": "studies.check.finding",
    "InputError": "errors",
    "InputWarning": "errors",
    "Limits": "studies.recommend.search",
    "Policy": "policy.policy",
    "Run": "simulation.run",
    "Scenario": "results",
    "Study": "studies.saved",
    "UNDEFINED": "classad.values",
    "advise": "studies.advise.advise",
    "backtest": "studies.backtest",
    "check": "studies.check.check",
    "compare": "studies.compare",
    "diagnose": "studies.diagnose.diagnose",
    "evaluate": "classad.evaluator",
    "explain": "studies.explain.explain",
    "explore": "views.explorer.explorer",
    "formula": "studies.formula",
    "mix": "inputs.mix",
    "profile": "studies.profile",
    "read_jobs": "inputs.readers",
    "read_machines": "inputs.readers",
    "read_site": "studies.site.read",
    "with_presence": "inputs.presence",
    "recommend": "studies.recommend.recommend",
    "replay": "studies.replay",
    "report": "views.report",
    "risk": "studies.risk",
    "rollout": "studies.rollout",
    "slots": "studies.slots",
    "sweep": "studies.sweep",
    "verify": "studies.verify.verify",
    "vms": "studies.vms",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"slotwise.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module 'slotwise' has no attribute {name!r}")
    return getattr(import_module(f"slotwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, *_MODULES]
