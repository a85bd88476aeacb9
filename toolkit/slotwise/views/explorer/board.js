// Embeds each chart when it is first shown, and from then on only swaps its rows.

let loading;
function loadVega(source) {
  loading ??= import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  return loading;
}

function element(parent, tag, className) {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  return child;
}

function addPanel(board, vega, name, spec) {
  const box = element(board, "div", `slotwise-panel slotwise-${name} tex2jax_ignore mathjax_ignore`);
  box.hidden = true;
  const title = element(box, "div", "slotwise-title");
  const caption = element(box, "div", "slotwise-caption");
  const canvas = element(box, "div", "slotwise-chart");
  let embedded, rows, drawnRows, drawnWidth;

  async function draw() {
    const width = box.clientWidth;
    if (!width || rows === "[]" || (rows === drawnRows && width === drawnWidth)) return;
    const hasNewRows = rows !== drawnRows;
    [drawnRows, drawnWidth] = [rows, width];
    if (!embedded) {
      const filled = { ...structuredClone(spec), width, datasets: { ...spec.datasets, rows: JSON.parse(rows) } };
      const { default: vegaEmbed } = await loadVega(vega);
      embedded = await vegaEmbed(canvas, filled, { renderer: "svg", actions: false });
      return;
    }
    if (hasNewRows) embedded.view.data("rows", JSON.parse(rows));
    await embedded.view.width(width).resize().runAsync();
  }

  // Vega cannot take new rows while it draws. Each turn draws the latest, so a burst of changes is drawn once.
  let drawing = Promise.resolve();
  const redraw = () => (drawing = drawing.then(draw).catch(reportError));
  const observer = new ResizeObserver(redraw);
  observer.observe(box);

  return {
    show(panels) {
      const panel = panels[name];
      box.hidden = !panel;
      if (!panel) return;
      rows = panel.rows;
      canvas.style.display = rows === "[]" ? "none" : "";
      title.textContent = panel.title;
      caption.textContent = panel.caption;
      return redraw();
    },
    close() {
      observer.disconnect();
      drawing.then(() => embedded?.finalize());
    },
  };
}

function render({ model, el }) {
  const board = element(el, "div", "slotwise-board");
  const panels = Object.entries(model.get("specs")).map((entry) => addPanel(board, model.get("vega"), ...entry));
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
