"""Files and pasted texts from the browser, and files to it."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

_HERE = Path(__file__).parent


class Transfer(anywidget.AnyWidget):
    """`on_file` gets a file, which is removed afterwards, and whether it was pasted into a box beside this widget."""

    _esm = (_HERE / "transfer.js").read_text(encoding="utf-8")
    label = traitlets.Unicode().tag(sync=True)
    takes_pastes = traitlets.Bool().tag(sync=True)

    def __init__(
        self, label: str = "", on_file: Callable[[Path, bool], None] = lambda *_: None, takes_pastes: bool = False
    ) -> None:
        super().__init__(label=label, takes_pastes=takes_pastes)
        self._on_file = on_file
        self._folder: Any = None
        self.on_msg(self._take_piece)

    def offer(self, name: str, content: bytes) -> None:
        self.send({"save": name}, [content])

    def _take_piece(self, _: Any, message: dict[str, Any], buffers: list[memoryview]) -> None:
        try:
            if message["isFirst"]:
                self._folder = tempfile.TemporaryDirectory(prefix="slotwise-")
            file = Path(self._folder.name, re.sub(r"^\.+|[^\w.-]", "_", message["name"])[-100:])
            with file.open("ab") as stream:
                stream.write(buffers[0] if buffers else b"")
            if message["isLast"]:
                with self._folder:
                    self._on_file(file, message.get("isPaste", False))
        finally:
            self.send({})


class Pastes(anywidget.AnyWidget):
    """It watches what is pasted into any of the explorer's boxes, and brings the styles of the Inputs section."""

    _esm = (_HERE / "pastes.js").read_text(encoding="utf-8")
    _css = (_HERE / "loader.css").read_text(encoding="utf-8")
