"""The controls of the groups' quotas: one group at a time."""

from typing import Any

import ipywidgets as widgets
import numpy as np

from slotwise.figures import amount, first_few
from slotwise.model.pool import Pool
from slotwise.model.stays import Stays
from slotwise.policy.config import Config
from slotwise.rules.negotiator.groups import Group, read_groups
from slotwise.views.explorer.controls import WIDE, Control, Mover, Quietly, styled, toggle
from slotwise.views.explorer.dials import quota_dial
from slotwise.views.explorer.state import State, Where
from slotwise.views.html import escaped

_MOST_LISTED = 8


class Quotas(widgets.VBox):
    def __init__(self, move: Mover) -> None:
        self._quietly, self._where = Quietly(move), Where("")
        self.group = widgets.Dropdown(description="Group", style={"description_width": "initial"}, layout=WIDE)
        self.controls = {
            is_static: Control(quota_dial(knob, is_static, 1), move)
            for is_static, knob in ((True, "GROUP_QUOTA"), (False, "GROUP_QUOTA_DYNAMIC"))
        }
        self.takes_surplus = widgets.Checkbox(description="May use what others leave", indent=False, layout=WIDE)
        self.reading = styled(widgets.HTML(), "reading")
        self._quietly.on_edit(self.group, lambda state, _: state)
        self._quietly.on_edit(self.takes_surplus, self._with_surplus)
        super().__init__([self.group, *self.controls.values(), self.takes_surplus, self.reading])
        styled(self, "quotas")

    def _with_surplus(self, state: State, takes_surplus: bool) -> State:
        knob = f"GROUP_ACCEPT_SURPLUS_{self.group.value}"
        unchanged = _groups_of(state.config_without(knob, self._where))[self.group.value]
        text = None if takes_surplus == unchanged.accepts_surplus else str(takes_surplus).lower()
        return state.with_knob(knob, text, self._where)

    def draw(self, state: State, where: Where, source: Any) -> bool:
        """Gives whether there are groups."""
        self._where, config = where, state.proposal.config
        if not (groups := _groups_of(config)):
            return False
        name = self.group.value if self.group.value in groups else next(iter(groups))
        group, cores = groups[name], _most_cores(state.history.pool_of(state.candidate))
        is_static = group.is_static or not group.quota_knob
        self._quietly(self.group, options=tuple(groups), value=name)
        self._quietly(self.takes_surplus, value=group.accepts_surplus)
        dial, control = (
            quota_dial(group.quota_knob or f"GROUP_QUOTA_{name}", is_static, cores),
            self.controls[is_static],
        )
        control.draw(state, dial, where, (state.baseline.config, config), source is control.slider)
        for each in self.controls.values():
            toggle(each, "hidden", each is not control)
        self.reading.value = escaped(_shares(config, name, cores))
        return True


def _groups_of(config: Config) -> dict[str, Group]:
    return {group.name: group for group in read_groups(config).groups[1:]}


def _most_cores(pool: Pool) -> int:
    """At one time, since machines can come and go."""
    cores = np.bincount(pool.slots["machine_row"], pool.slots["cpus"], len(pool.machines))
    return int(Stays.of(pool).levels(cores, -np.inf)[1].max())


def _shares(config: Config, first: str, cores: int) -> str:
    """The negotiator scales quotas down where they add up to more than the pool."""
    if (config.text("SLOT_WEIGHT") or "").strip().lower() != "cpus":
        return "Quotas are in units of SLOT_WEIGHT."
    quotas = read_groups(config).quotas(cores)
    parts = [f"{name} {amount(int(quotas[name].subtree))}" for name in dict.fromkeys([first, *_groups_of(config)])]
    return f"Of the pool's {cores:,} cores: {first_few(parts, _MOST_LISTED)}."
