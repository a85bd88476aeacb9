"""The manual's reference pages, made from the code whenever MkDocs builds the site, and its search index."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import typer
from mkdocs.structure.files import File

import slotwise as sw
from slotwise.cli import app
from slotwise.policy.knobs import KNOBS, ROLE_OF_DAEMON
from slotwise.policy.statements import Scope
from slotwise.policy.values import allowed_by
from slotwise.results import Result
from slotwise.studies.check.finding import CODES
from slotwise.studies.formula import Formula


def _text(words: str) -> str:
    return "`".join(part if index % 2 else escape(part) for index, part in enumerate(words.split("`")))


def _call(name: str, function: Any, level: int) -> str:
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    signature = inspect.Signature([each for each in parameters if each.name != "self"])
    described = re.sub(r"(?m)^    (\w+): ", r"- `\1`: ", inspect.getdoc(function) or "").replace("Args:\n", "")
    prose, prompt, example = described.partition(">>>")
    shown = f"```\n{prompt}{example}\n```\n" if example else ""
    return f"{'#' * level} {name}\n\n`{name}{signature}`\n\n{_text(prose)}\n{shown}"


def _class(owner: type) -> Iterator[str]:
    described = inspect.getdoc(owner) or ""
    is_written = not described.startswith(f"{owner.__name__}(")  # A dataclass with no docstring makes one up.
    yield f"## {owner.__name__}\n\n{_text(described) * is_written}\n"
    if fields := [f"`{name}`" for name in inspect.get_annotations(owner) if not name.startswith("_")]:
        yield f"Fields: {', '.join(fields)}.\n"
    for name, member in vars(owner).items():
        if name.startswith("_"):
            continue
        if isinstance(member, property | cached_property):
            yield f"### {name}\n\n{_text(inspect.getdoc(member) or '')}\n"
        elif inspect.isroutine(member):
            yield _call(name, getattr(owner, name), 3)


def api() -> Iterator[str]:
    yield "# Python\n"
    public = {name: getattr(sw, name) for name in dir(sw)}
    yield from (_call(f"sw.{name}", each, 2) for name, each in public.items() if inspect.isfunction(each))
    for module_name in ("charts", "samples"):
        for name, each in vars(module := public[module_name]).items():
            if inspect.isfunction(each) and each.__module__ == module.__name__ and not name.startswith("_"):
                yield _call(f"sw.{module_name}.{name}", each, 2)
    for owner in dict.fromkeys([*filter(inspect.isclass, public.values()), Formula, *Result.__subclasses__()]):
        yield from _class(owner)


def subcommands() -> Iterator[str]:
    """They follow what docs/command.md says."""
    shared = {}
    for name, subcommand in typer.main.get_command(app).commands.items():
        yield f"## slotwise {name}\n\n{_text(subcommand.help)}\n"
        panels = {}
        for each in subcommand.params:
            line = f"- `{each.opts[0]}`: {_text(each.help or '')}"
            line += f" By default `{each.default}`." * (each.default not in (None, False))
            if panel := getattr(each, "rich_help_panel", None):
                shared.setdefault(panel, {})[line] = None
                panels.setdefault(panel, []).append(f"`{each.opts[0]}`")
            else:
                yield line
        yield from (f"- [{panel}](#{panel.lower()}): {', '.join(flags)}." for panel, flags in panels.items())
        yield ""
    for panel, lines in shared.items():
        yield f"## {panel}\n\n" + "\n".join(lines) + "\n"


def knobs() -> Iterator[str]:
    yield "# Knobs\n"
    yield "A number, boolean, word or expression that is not as its knob takes it stops the daemon, unless noted.\n"
    for knob in sorted(KNOBS.values(), key=lambda each: each.name):
        yield f"## `{knob.name}`\n\n{_text(knob.meaning)}{f', in {knob.unit}' * bool(knob.unit)}.\n"
        role = f", on {Scope(ROLE_OF_DAEMON[knob.daemon])}" if knob.daemon in ROLE_OF_DAEMON else ""
        yield f"- Takes {allowed_by(knob)}." + (f" Otherwise {knob.if_invalid}." if knob.if_invalid else "")
        yield f"- Read by {knob.daemon}{role}; {'needs a restart' if knob.needs_restart else 'needs no restart'}."
        yield f"- From {knob.since}{f', and gone in {knob.until}' * bool(knob.until)}."
        yield from (f"- Default from {since}: `{text or ' '}`" for since, text in knob.defaults.items())
        yield f"- Source: `{knob.source}`\n"


def findings() -> Iterator[str]:
    yield "# Findings of check\n\n| Code | Usually | Means |\n|---|---|---|"
    yield from (f"| `{code}` | {severity} | {_text(meaning)} |" for code, (severity, meaning) in CODES.items())


def on_files(files: Any, config: Any) -> None:
    for page in (api, knobs, findings):
        files.append(File.generated(config, f"{page.__name__}.md", content="\n".join(page())))


def on_post_build(config: Any) -> None:
    """A page that is opened from disk may load a script, but may not fetch data or start a worker."""
    folder = Path(config.site_dir, "search")
    index = (folder / "search_index.json").read_text("utf-8")
    (folder / "index.js").write_text(f"startSearch({index}.docs);", "utf-8")
    for unused in ("search_index.json", "lunr.js", "worker.js"):
        (folder / unused).unlink()


def on_page_markdown(markdown: str, page: Any, config: Any, files: Any) -> str:
    return "\n".join([markdown, "", *subcommands()]) if page.file.src_uri == "command.md" else markdown
