// Draws each chart once, and from then on only swaps its rows. vegaEmbed comes from the bundle around this file.

function element(parent, tag, className) {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  return child;
}

async function embedPanel(board, name, spec) {
  const box = element(board, "div", `slotwise-panel slotwise-${name} tex2jax_ignore mathjax_ignore`);
  box.hidden = true;
  const title = element(box, "div", "slotwise-title");
  const caption = element(box, "div", "slotwise-caption");
  const canvas = element(box, "div", "slotwise-chart");
  const { view, finalize } = await vegaEmbed(canvas, structuredClone(spec), { renderer: "svg", actions: false });

  // Changes go one after another, because Vega cannot take new rows while it draws.
  let drawing = Promise.resolve();
  const redraw = (change) => {
    drawing = drawing.then(() => change().resize().runAsync());
  };
  const observer = new ResizeObserver(() => box.clientWidth && redraw(() => view.width(box.clientWidth)));
  observer.observe(box);

  let shownRows;
  return {
    show(panels) {
      const panel = panels[name];
      box.hidden = !panel;
      if (!panel) return;
      canvas.style.visibility = panel.rows === "[]" ? "hidden" : "";
      title.textContent = panel.title;
      caption.textContent = panel.caption;
      if (panel.rows !== shownRows) redraw(() => view.width(box.clientWidth).data("rows", JSON.parse(panel.rows)));
      shownRows = panel.rows;
      return drawing;
    },
    close() {
      observer.disconnect();
      finalize();
    },
  };
}

async function render({ model, el }) {
  const board = element(el, "div", "slotwise-board");
  const panels = await Promise.all(Object.entries(model.get("specs")).map((entry) => embedPanel(board, ...entry)));
  let pending = 0;
  const show = async () => {
    board.ariaBusy = String(++pending > 0);
    await Promise.all(panels.map((panel) => panel.show(model.get("panels"))));
    board.ariaBusy = String(--pending > 0);
  };
  model.on("change:panels", show);
  show();
  return () => panels.forEach((panel) => panel.close());
}

export default { render };
