// Tells the kernel what the user does with the explorer's sliders and boxes, all of it and in order.

// ipywidgets holds a widget's change back while the kernel works on its last one, so a later click could overtake it.
function flush(field) {
  if (!field._msg_buffer) return;
  field.rememberLastUpdateFor(field.send_sync_message(field._msg_buffer, field._msg_buffer_callbacks));
  field._msg_buffer = field._msg_buffer_callbacks = null;
}

async function render({ model, el }) {
  const fields = await Promise.all(model.get("fields").map((id) => model.widget_manager.get_model(id)));
  const closed = new AbortController();
  let lastUsed;

  // Before ipywidgets' own handlers, and only for this view of the explorer.
  const on = (type, handle) => {
    const listener = (event) => {
      const isOurs = el.closest(".slotwise")?.contains(event.target);
      const field = isOurs && fields.find((each) => event.target.closest(`.slotwise-field-${each.model_id}`));
      if (lastUsed && lastUsed !== field && type !== "blur" && type !== "focusout") flush(lastUsed);
      if (!field) return;
      lastUsed = field;
      handle(event, field);
    };
    document.addEventListener(type, listener, { capture: true, signal: closed.signal });
  };

  // Only a hand on the slider fires "slide".
  on("pointerdown", (event, field) => {
    const slider = event.target.closest(".noUi-target")?.noUiSlider;
    if (!slider) return;
    flush(field);
    model.send({ isHeld: true });
    slider.off(".slotwise");
    slider.on("slide.slotwise", ([value]) => {
      field.set("value", value);
      field.save_changes();
    });
    slider.on("change.slotwise", () => {
      slider.off(".slotwise");
      flush(field);
      model.send({ isHeld: false });
    });
  });

  // ipywidgets would read "2GB" over a slider's number as 2, fit that to the range, and do so at any loss of focus.
  let typedOver;
  const isNumber = (event) => event.target.classList.contains("widget-readout");
  const sendNumber = (event, field) => {
    event.stopPropagation();
    if (typedOver !== event.target) return;
    typedOver = undefined;
    flush(field);
    field.send({ typed: event.target.textContent });
    event.target.textContent = field.readout_formatter(field.get("value"));
  };
  on("input", (event) => isNumber(event) && (typedOver = event.target));
  on("blur", (event, field) => isNumber(event) && sendNumber(event, field));
  on("focusout", (event, field) => isNumber(event) && sendNumber(event, field));
  on("keydown", (event, field) => {
    if (event.key !== "Enter") return;
    if (isNumber(event)) {
      event.preventDefault();
      sendNumber(event, field);
    } else if (event.target.tagName === "TEXTAREA" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      event.stopPropagation();
      event.target.blur();
    }
  });

  // A box's "submit" comes before its new text. Let it through only where it means "the same again".
  on("keypress", (event, field) => {
    if (event.key === "Enter" && event.target.value !== field.get("value")) event.stopPropagation();
  });
  on("change", (event, field) => flush(field));
  on("click", () => {});

  // The buttons within a text. Another view is shown from its top.
  const pressed = (event) => {
    const page = el.closest(".slotwise");
    if (!page?.contains(event.target)) return;
    const request = event.target.closest("[data-request]")?.dataset.request;
    if (request) model.send({ request: JSON.parse(request) });
    if (event.target.closest(".slotwise-views button, .slotwise-link")) page.querySelector(".slotwise-results").scrollTop = 0;
  };
  document.addEventListener("click", pressed, { signal: closed.signal });

  // In a notebook the explorer fills the window. If only its top is in sight when it opens, the rest is brought in.
  const opening = new ResizeObserver(() => {
    const page = el.closest(".jp-NotebookPanel .slotwise");
    if (!page?.clientHeight) return;
    opening.disconnect();
    const { top, bottom } = page.getBoundingClientRect();
    if (top < innerHeight && bottom > innerHeight) page.scrollIntoView({ block: "end" });
  });
  opening.observe(el);

  model.send({ isShown: true });
  return () => {
    opening.disconnect();
    closed.abort();
  };
}

export default { render };
