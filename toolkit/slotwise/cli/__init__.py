"""The `slotwise` command."""

from importlib import import_module
from pkgutil import iter_modules

from slotwise.cli import commands
from slotwise.cli.failures import App, Group
from slotwise.cli.refusals import Subcommand

app = App(
    cls=Group,
    help="See what an HTCondor memory policy does to your machines and jobs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for _module in iter_modules(commands.__path__):
    # A trailing underscore keeps a module's name clear of Python's keywords.
    _function = import_module(f"{commands.__name__}.{_module.name}").command
    app.command(_module.name.rstrip("_"), cls=Subcommand)(_function)
