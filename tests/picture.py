"""Remakes the README's picture of the explorer."""

import tempfile
from pathlib import Path

from browser import explorer_page, press

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, explorer_page("app", Path(folder), size=(1280, 760)) as (page, _):
        press(page, "Try it")
        page.get_by_text("99% band").wait_for()
        page.mouse.move(0, 0)
        page.screenshot(path=Path(__file__).parents[1] / "docs" / "explorer.png")
