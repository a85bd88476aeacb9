"""JupyterLab on loopback, driven in Chromium with every other address blocked."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
PATIENCE_S = 240


def find_chromium():
    names = [os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def _lab(folder):
    """Started as `make lab` does, but with no trace outside the folder. Yields the address of the notebook."""
    token, runtime = secrets.token_hex(), folder / ".runtime"
    homes = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = os.environ | dict.fromkeys(homes, str(runtime))
    environment |= {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_PATH": str(NOTEBOOKS / ".jupyter")}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser"]
    command += ["--allow-root", "--ip=127.0.0.1", "--LabApp.expose_app_in_browser=True"]
    with (folder / ".log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE_S
        while "Use Control-C" not in (folder / ".log").read_text():
            assert server.poll() is None and time.monotonic() < deadline, (folder / ".log").read_text()
            time.sleep(0.2)
        port = json.loads(next(runtime.glob("jpserver-*.json")).read_text())["port"]
        yield f"http://127.0.0.1:{port}/lab/tree/explorer.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(60)


@contextmanager
def explorer_page(folder, replacements=None, size=(1280, 1700)):
    """The shipped notebook, run. Yields the page, and a list of the requests that tried to leave the machine."""
    notebook = (NOTEBOOKS / "explorer.ipynb").read_text()
    for old, new in (replacements or {}).items():
        assert old in notebook
        notebook = notebook.replace(old, new)
    (folder / "explorer.ipynb").write_text(notebook)
    strays = []

    def guard(route):
        if urlsplit(route.request.url).hostname == "127.0.0.1":
            route.continue_()
        else:
            strays.append(route.request.url)
            route.abort()

    with _lab(folder) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page = browser.new_page(viewport={"width": size[0], "height": size[1]})
        page.set_default_timeout(PATIENCE_S * 1000)
        page.route("**/*", guard)
        page.goto(address)
        page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'")
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        page.wait_for_selector(".slotwise-vms .mark-text text")
        yield page, strays
        browser.close()
