"""condor_defrag: how many machines it drains, which ones, and when it lets them go."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from slotwise.classad.ad import Ad
from slotwise.classad.tree import FALSE, TRUE, UNDEFINED_LITERAL, Expr, all_of, holds, terms
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.clock import bind_with_clock
from slotwise.rules.matching import lacking

RATE = "DEFRAG_DRAINING_MACHINES_PER_HOUR"
_ROUNDING_MARGIN = 1e-5


class Appraisal(NamedTuple):
    is_whole: Expr
    cancels: Expr
    is_candidate: Expr
    rank: Expr


@dataclass(frozen=True)
class Defrag:
    interval_s: int
    quotas: tuple[int, int, int]
    """Machines to drain at each poll, and further ones at the first poll of each hour and of each day."""
    max_draining: int
    max_whole: int
    """Both are negative for no limit."""
    is_graceful: bool
    start_while_draining: Expr
    appraisal: Appraisal

    def appraise(self, slot: Ad) -> Appraisal:
        """On a partitionable slot. A clause of the requirements that the inputs cannot settle is taken as true."""
        changing = {variable.name.lower(): variable for variable in (*var.DRAIN_COSTS, var.DRAINING, var.NOW_S)}
        whole, cancels, candidate, rank = (bind_with_clock(tree, {**slot, **changing}, {}) for tree in self.appraisal)
        judged = all_of(*(clause for clause in terms("&&", candidate) if not lacking(clause)))
        return Appraisal(holds(whole), holds(cancels), holds(judged), rank)


def read_defrag(config: Config) -> Defrag | None:
    """None if nothing is ever drained."""
    per_hour, interval_s = config.number(RATE, 0), config.integer("DEFRAG_INTERVAL", 600)
    if per_hour <= 0 or not 0 < interval_s <= 3600 or is_left_out_of_daemon_list(config):
        return None  # With polls more than an hour apart, the daemon sets its own rate to 0.
    schedule = config.choice("DEFRAG_DRAINING_SCHEDULE")
    per_poll = math.floor(per_hour * interval_s / 3600 + _ROUNDING_MARGIN)
    still_due = max(per_hour - per_poll * 3600 / interval_s, 0)
    hourly = math.floor(still_due + _ROUNDING_MARGIN)
    quotas = per_poll, hourly, math.floor((still_due - hourly) * 24 + 0.5)
    if not any(quotas):
        return None
    return Defrag(
        interval_s,
        quotas,
        config.integer("DEFRAG_MAX_CONCURRENT_DRAINING", -1),
        config.integer("DEFRAG_MAX_WHOLE_MACHINES", -1),
        schedule == "graceful",
        (config.tree("DEFRAG_DRAINING_START_EXPR") or FALSE) if schedule == "graceful" else FALSE,
        Appraisal(
            config.tree("DEFRAG_WHOLE_MACHINE_EXPR") or FALSE,
            config.tree("DEFRAG_CANCEL_REQUIREMENTS") or FALSE,
            config.tree("DEFRAG_REQUIREMENTS") or TRUE,
            config.tree("DEFRAG_RANK") or UNDEFINED_LITERAL,
        ),
    )


def is_left_out_of_daemon_list(config: Config) -> bool:
    """A config that does not set DAEMON_LIST is only a part of the whole, so it does not rule the daemon out."""
    is_set = any(name.rpartition(".")[2] == "DAEMON_LIST" for name in config.settings)
    return is_set and "DEFRAG" not in (config.text("DAEMON_LIST") or "").upper()


def trees(config: Config) -> list[Expr]:
    defrag = read_defrag(config)
    return [*defrag.appraisal, defrag.start_while_draining] if defrag else []
