"""Remakes the README's picture of the explorer."""

import tempfile
from pathlib import Path

from browser import explorer_page

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, explorer_page("app", Path(folder), size=(1280, 1000)) as (page, _):
        box = page.locator(".slotwise-control.slotwise-memory").get_by_role("textbox")
        box.fill("1.25 * $(DETECTED_MEMORY)")
        box.press("Enter")
        page.get_by_text("99% band").wait_for()
        page.wait_for_function("!document.querySelector('.slotwise-board[aria-busy=true]')")
        page.screenshot(path=Path(__file__).parents[1] / "docs" / "explorer.png")
