// A button that sends a file to the kernel in pieces, because Jupyter drops a message above 10 MiB without a word.
// A text that is pasted into the button's row goes the same way.
// With no label it draws nothing, and only saves the files that the kernel sends.
const PIECE_BYTES = 4 * 2 ** 20;

function render({ model, el }) {
  const closed = new AbortController();
  let pieceTaken = () => {};
  const onMessage = (message, buffers) => {
    if (!message.save) return pieceTaken();
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob(buffers));
    link.download = message.save;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
  };
  model.on("msg:custom", onMessage);

  const chooser = Object.assign(document.createElement("input"), { type: "file", hidden: true });
  const button = Object.assign(document.createElement("button"), { textContent: model.get("label") });
  button.className = "jupyter-widgets jupyter-button slotwise-upload";
  if (model.get("label")) el.append(chooser, button);

  async function send(file, isPaste) {
    button.disabled = true;
    for (let start = 0; start === 0 || start < file.size; start += PIECE_BYTES) {
      const isLast = start + PIECE_BYTES >= file.size;
      button.textContent = isLast ? "Reading" : `${Math.round((100 * start) / file.size)}%`;
      const piece = await file.slice(start, start + PIECE_BYTES).arrayBuffer();
      await new Promise((resolve) => {
        pieceTaken = resolve;
        model.send({ name: file.name, isFirst: start === 0, isLast, isPaste }, undefined, [piece]);
      });
    }
  }
  let sent = Promise.resolve();
  const sendInTurn = (file, isPaste) => {
    const ready = () => Object.assign(button, { disabled: false, textContent: model.get("label") });
    sent = sent.then(() => send(file, isPaste)).then(ready, () => (ready().textContent = "Unreadable"));
  };

  button.onclick = () => chooser.click();
  chooser.onchange = () => {
    if (chooser.files.length) sendInTurn(chooser.files[0], false);
    chooser.value = "";
  };

  // "beforeinput" brings a text that is dropped. In a path's box, one line is a path and several are a file's text.
  const onPaste = (event) => {
    if (!model.get("takes_pastes") || !el.parentElement?.contains(event.target)) return;
    const text = event.clipboardData?.getData("text") ?? event.data ?? "";
    const isForText = event.type === "paste" && event.target.tagName === "TEXTAREA";
    if (!text.trim() || !(isForText || text.trim().includes("\n"))) return;
    event.preventDefault();
    sendInTurn(new File([text], "pasted"), true);
  };
  for (const type of ["paste", "beforeinput"]) addEventListener(type, onPaste, { capture: true, signal: closed.signal });

  return () => {
    closed.abort();
    model.off("msg:custom", onMessage);
  };
}

export default { render };
