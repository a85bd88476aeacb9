"""Starting JupyterLab and Voila on loopback, with nothing that reaches for the internet."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import typer
from jupyterlab_server.workspaces_handler import WorkspacesManager

import slotwise as sw
from slotwise.bundled import NOTEBOOKS
from slotwise.saving import write_if_absent

_JUPYTER = NOTEBOOKS / ".jupyter"
_NO_SIDE_BAR = {"data": {"layout-restorer:data": {"left": {"collapsed": True}}}, "metadata": {"id": "default"}}


def serve_lab(folder: Path, port: int | None, browser: bool) -> None:
    first = next((path for path in sorted(folder.glob("01-*.ipynb"))), folder / "explorer.ipynb")
    write_if_absent(first, (NOTEBOOKS / "explorer.ipynb").read_bytes())
    # JupyterLab refuses to start as root, as in a container, unless it is told to.
    options = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    options += [
        "--ip=127.0.0.1",
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.default_url=/lab/tree/{first.name}",
    ]
    # The explorer needs the whole width of a laptop's screen, whatever layout JupyterLab last had.
    with tempfile.TemporaryDirectory(prefix="slotwise-") as workspaces:
        WorkspacesManager(workspaces).save("default", json.dumps(_NO_SIDE_BAR))
        _serve("jupyterlab", options, port, browser, {"JUPYTERLAB_WORKSPACES_DIR": workspaces})


def serve_app(study: Path | None, site: Path | None, port: int | None, browser: bool) -> None:
    if study:
        sw.Study.open(study)
    if site:
        sw.read_site(site)
    # The token goes by the environment, since other users can read a command line.
    environment = {"JUPYTER_TOKEN": os.environ.get("JUPYTER_TOKEN") or secrets.token_hex(24)}
    environment["SLOTWISE_STUDY"] = str(start.expanduser().resolve()) if (start := study or site) else ""
    environment["SLOTWISE_FOLDER"] = str(Path.cwd())
    options = [str(NOTEBOOKS / "app.ipynb"), "--Voila.ip=127.0.0.1", "--token", "--template=offline"]
    _serve("voila", options, port, browser, environment)


def _serve(module: str, options: list[str], port: int | None, browser: bool, environment: dict[str, str]) -> None:
    for name in ("JUPYTER_CONFIG_PATH", "JUPYTER_PATH"):
        environment[name] = os.pathsep.join(filter(None, [os.environ.get(name), str(_JUPYTER)]))
    if port is not None:
        options.append(f"--port={port}")
    if not browser:
        options.append("--no-browser")
    with subprocess.Popen([sys.executable, "-m", module, *options], env=os.environ | environment) as server:
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        while server.poll() is None:
            with suppress(KeyboardInterrupt):  # The server gets Ctrl-C too, and may ask before it stops.
                server.wait()
    raise typer.Exit(server.returncode)
