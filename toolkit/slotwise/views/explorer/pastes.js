// Applies a paste at once, and refuses one that is too long for its box: Jupyter would drop it without a word.
const MOST_CHARACTERS = { line: 10000, lines: 1000000 };

function render({ el }) {
  const closed = new AbortController();
  const refusal = Object.assign(document.createElement("div"), { popover: "manual", role: "alert" });
  refusal.className = "slotwise-too-long";
  const on = (type, handle) => {
    const listener = (event) => el.closest(".slotwise")?.contains(event.target) && handle(event, event.target);
    document.addEventListener(type, listener, { capture: true, signal: closed.signal });
  };

  function refuseIfTooLong(event, box) {
    if (event.defaultPrevented) return;
    const text = event.clipboardData?.getData("text") ?? event.data ?? event.dataTransfer?.getData("text") ?? "";
    const kept = (box.value?.length ?? 0) - ((box.selectionEnd ?? 0) - (box.selectionStart ?? 0));
    const most = MOST_CHARACTERS[box.tagName === "TEXTAREA" ? "lines" : "line"];
    if (!text || kept + text.length <= most) return refusal.remove();
    event.preventDefault();
    refusal.textContent =
      `Not pasted: the text is too long. This box takes ${most.toLocaleString("en")} characters, and would hold ` +
      `${(kept + text.length).toLocaleString("en")}. To load a whole file, use Config, Machines or Jobs under Inputs.`;
    el.closest(".slotwise").append(refusal);
    refusal.showPopover();
    const { left, bottom } = box.getBoundingClientRect();
    refusal.style.left = `${Math.min(left, innerWidth - refusal.offsetWidth)}px`;
    refusal.style.top = `${Math.min(bottom + 4, innerHeight - refusal.offsetHeight)}px`;
  }
  on("paste", refuseIfTooLong);
  on("beforeinput", refuseIfTooLong);
  addEventListener("pointerdown", () => refusal.remove(), { capture: true, signal: closed.signal });

  on("input", (event, box) => {
    const isPaste = ["insertFromPaste", "insertFromDrop"].includes(event.inputType);
    if (isPaste && box.closest(".slotwise-loader, .slotwise-config")) {
      box.dispatchEvent(new Event("change", { bubbles: true }));
    }
  });
  return () => closed.abort();
}

export default { render };
