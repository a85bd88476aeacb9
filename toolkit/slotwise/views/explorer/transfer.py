"""Files from and to the browser."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets


class Transfer(anywidget.AnyWidget):
    """`on_file` gets an uploaded file, which is removed afterwards."""

    _esm = (Path(__file__).parent / "transfer.js").read_text(encoding="utf-8")
    label = traitlets.Unicode().tag(sync=True)

    def __init__(self, label: str = "", on_file: Callable[[Path], None] = lambda _: None) -> None:
        super().__init__(label=label)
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
                    self._on_file(file)
        finally:
            self.send({})
