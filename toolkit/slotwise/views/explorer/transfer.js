// A button that sends a file to the kernel in pieces, because Jupyter drops a message above 10 MiB without a word.
// With no label it draws nothing, and only saves the files that the kernel sends.
const PIECE_BYTES = 4 * 2 ** 20;

function render({ model, el }) {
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

  if (model.get("label")) {
    const chooser = Object.assign(document.createElement("input"), { type: "file", hidden: true });
    const button = Object.assign(document.createElement("button"), { textContent: model.get("label") });
    button.className = "jupyter-widgets jupyter-button slotwise-upload";
    button.onclick = () => chooser.click();
    chooser.onchange = async () => {
      const [file] = chooser.files;
      if (!file) return;
      button.disabled = true;
      for (let start = 0; start === 0 || start < file.size; start += PIECE_BYTES) {
        const isLast = start + PIECE_BYTES >= file.size;
        button.textContent = isLast ? "Reading" : `${Math.round((100 * start) / file.size)}%`;
        const piece = await file.slice(start, start + PIECE_BYTES).arrayBuffer();
        await new Promise((resolve) => {
          pieceTaken = resolve;
          model.send({ name: file.name, isFirst: start === 0, isLast }, undefined, [piece]);
        });
      }
      Object.assign(button, { disabled: false, textContent: model.get("label") });
      chooser.value = "";
    };
    el.append(chooser, button);
  }
  return () => model.off("msg:custom", onMessage);
}

export default { render };
