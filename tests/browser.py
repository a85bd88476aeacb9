"""`slotwise lab` and `slotwise app` on loopback, driven in Chromium with every other address blocked."""

import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

PATIENCE_S = 240


def find_chromium():
    names = [os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


def require_chromium():
    if not find_chromium():
        reason = "Chromium is not on the PATH; install it, or set CHROMIUM to a browser like it"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def press(page, label):
    page.locator(".slotwise").get_by_role("button", name=label, exact=True).click()


def show(page, view):
    page.locator(".slotwise-views").get_by_role("button", name=view, exact=True).click()


def enter(box, text):
    box.fill(text)
    box.press("Enter")


def config(page):
    return page.locator(".slotwise-config textarea")


def control(page, knob):
    return page.locator(f".slotwise-control.slotwise-{knob.lower()}")


@contextmanager
def server(host, folder, arguments=(), variables=()):
    """With no trace outside the folder. Yields the address without its token, and the token."""
    token, runtime, log = secrets.token_hex(), folder / ".runtime", folder / ".log"
    homes = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = os.environ | dict.fromkeys(homes, str(runtime)) | {"JUPYTER_TOKEN": token} | dict(variables)
    runtime.mkdir(exist_ok=True)
    (runtime / "jupyter_lab_config.json").write_text('{"LabApp": {"expose_app_in_browser": true}}')
    command = [sys.executable, "-c", "from slotwise.cli import app; app()", host, *arguments, "--no-browser"]
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE_S
        while not (port := re.search(r"http://(?:127.0.0.1|localhost):(\d+)/", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port[1]}/", token
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def explorer_page(host, folder, size=(1280, 1500), arguments=(), variables=(), before_opening=None, **page_options):
    """The explorer in "lab" or "app". Yields the page, and a list of the requests that tried to leave the machine."""
    strays = []

    def guard(route):
        if urlsplit(route.request.url).hostname == "127.0.0.1":
            route.continue_()
        else:
            strays.append(route.request.url)
            route.abort()

    with server(host, folder, arguments, variables) as (address, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page = browser.new_page(viewport={"width": size[0], "height": size[1]}, **page_options)
        page.set_default_timeout(PATIENCE_S * 1000)
        page.route("**/*", guard)
        if before_opening:
            before_opening(page)
        page.goto(f"{address}{'lab/tree/explorer.ipynb' if host == 'lab' else ''}?token={token}")
        if host == "lab":
            kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus"
            page.wait_for_function(f"{kernel} == 'idle'")
            page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        page.wait_for_selector(".slotwise-headline .lead")
        yield page, strays
        browser.close()
