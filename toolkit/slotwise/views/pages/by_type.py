"""The page that belongs to each type of result."""

from functools import singledispatch

from slotwise.results import Result, Tabular
from slotwise.views.document import Page
from slotwise.views.pages import (
    advise,
    backtest,
    check,
    compare,
    diagnose,
    explain,
    options,
    profile,
    recommend,
    replay,
    risk,
    rollout,
    slots,
    sweep,
    verify,
    vms,
)


@singledispatch
def page_of(result: Result) -> Page:
    """A formula is the one result that is not registered, since its page takes SymPy, which is slow to import."""
    from slotwise.views.pages import formula

    return formula.page(result)  # type: ignore[arg-type]


@page_of.register
def _of_a_table(result: Tabular) -> Page:
    return slots.page(result) if result.study == "slots" else vms.page(result)


for _module in (
    advise,
    backtest,
    check,
    compare,
    diagnose,
    explain,
    options,
    profile,
    recommend,
    replay,
    risk,
    rollout,
    sweep,
    verify,
):
    page_of.register(_module.page)
