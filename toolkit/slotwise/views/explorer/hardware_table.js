// The table of machine classes. Cells are filled in place, so that Tab can go on while the kernel answers.
const FIELDS = { count: "Machines", cpus: "Cores each", ram_mib: "RAM each, GiB" };

function element(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addRow(body, name, send) {
  const row = element(body, "tr");
  element(row, "th", { textContent: name });
  const cells = {};
  for (const [field, header] of Object.entries(FIELDS)) {
    const cell = element(row, "td");
    const box = element(cell, "input", { type: "text", ariaLabel: `${header} of ${name}` });
    // A box that was hidden meanwhile has no "change" event, so Enter and leaving are watched instead.
    const apply = () => {
      if (!box.isBeingTyped) return;
      box.isBeingTyped = false;
      send({ name, field, text: box.value });
    };
    box.addEventListener("input", () => (box.isBeingTyped = true));
    box.addEventListener("blur", apply);
    box.addEventListener("keydown", (event) => event.key === "Enter" && apply());
    cells[field] = { box, today: element(cell, "small") };
  }
  return { row, cells, perCore: element(row, "td") };
}

function render({ model, el }) {
  el.classList.add("slotwise-hardware");
  const send = (message) => model.send(message);
  const table = element(el, "table");
  const head = element(element(table, "thead"), "tr");
  for (const textContent of ["Class", ...Object.values(FIELDS), "GiB a core"]) element(head, "th", { textContent });
  const body = element(table, "tbody");
  const error = element(el, "div", { className: "slotwise-error" });
  const form = element(el, "form");
  const name = element(form, "input", { type: "text", placeholder: "Name of a new class", required: true });
  const add = element(form, "button", { className: "jupyter-widgets jupyter-button" });
  form.onsubmit = (event) => {
    event.preventDefault();
    send({ name: name.value });
    name.value = "";
  };

  const rows = new Map();
  const show = () => {
    const { classes = [], like, mistake = "" } = model.get("shown");
    for (const [key, { row }] of rows) {
      if (classes.some((each) => each.name === key)) continue;
      row.remove();
      rows.delete(key);
    }
    classes.forEach((each, place) => {
      if (!rows.has(each.name)) rows.set(each.name, addRow(body, each.name, send));
      const { row, cells, perCore } = rows.get(each.name);
      if (body.children[place] !== row) body.insertBefore(row, body.children[place]);
      for (const [field, { box, today }] of Object.entries(cells)) {
        if (!box.isBeingTyped) box.value = each[field].text;
        today.textContent = each[field].today;
        box.classList.toggle("slotwise-changed", Boolean(each[field].today));
      }
      perCore.textContent = each.per_core;
    });
    error.textContent = mistake;
    add.textContent = `Add a class like ${like}`;
  };
  model.on("change:shown", show);
  show();
  return () => model.off("change:shown", show);
}

export default { render };
