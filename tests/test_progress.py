"""What a terminal shows of long work. Each case waits for the text, and then sends Ctrl-C."""

import os
import signal
import subprocess
import sys

import pytest

from slotwise import progress

pty = pytest.importorskip("pty")

START = """
import signal, time
from slotwise import progress as p
signal.signal(signal.SIGINT, signal.default_int_handler)
p._PATIENCE_S = 0.01
"""
HIDE_CURSOR, SHOW_CURSOR = b"\x1b[?25l", b"\x1b[?25h"


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        ("with p.working('Outer'): time.sleep(60)", [b"Outer"]),
        ("with p.working('Outer'), p.progress('Inner') as tell: tell(0.25); time.sleep(60)", [b"Inner", b"25%"]),
        (
            "with p.progress('Outer') as tell, p.progress('Inner') as also: tell(0.5); also(0.25); time.sleep(60)",
            [b"Outer", b"50%"],
        ),
        ("with p.progress('Outer'), p.announced('Compiling'): time.sleep(60)", [b"Compiling"]),
    ],
)
def test_long_work_shows_one_bar_and_ctrl_c_gives_the_cursor_back(work, expected):
    terminal, stderr = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([sys.executable, "-c", START + work], stderr=stderr, env=environment) as child:
        os.close(stderr)
        shown = b""
        while not all(text in shown for text in expected):
            shown += os.read(terminal, 4096)
        child.send_signal(signal.SIGINT)
        while b"KeyboardInterrupt" not in shown:
            shown += os.read(terminal, 4096)
    os.close(terminal)
    assert shown.count(HIDE_CURSOR) == shown.count(SHOW_CURSOR) == 1


def test_a_pipe_gets_no_bar(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE_S", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "_draw", lambda _: print("a bar", file=sys.stderr))
    with progress.working("Outer"), progress.progress("Inner") as tell:
        tell(0.5)
    assert capsys.readouterr().err == ""
