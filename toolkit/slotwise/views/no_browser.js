// As much of a browser as Vega needs to lay out a chart and write it as SVG.

// Advances of the printable ASCII characters in DejaVu Sans, in thousandths of the font's size.
// It is the widest of the usual sans-serif fonts, so labels have room in any of them.
const ADVANCES = [
  318, 401, 460, 838, 636, 950, 780, 275, 390, 390, 500, 838, 318, 361, 318, 337, 636, 636, 636, 636, 636, 636, 636,
  636, 636, 636, 337, 337, 838, 838, 838, 531, 1000, 684, 686, 698, 770, 632, 575, 775, 752, 295, 295, 656, 557,
  863, 748, 787, 603, 787, 695, 635, 611, 732, 684, 989, 685, 611, 685, 390, 337, 390, 838, 500, 500, 613, 635, 550,
  635, 615, 352, 635, 634, 278, 278, 579, 278, 974, 634, 612, 635, 635, 411, 521, 392, 634, 592, 818, 592, 592, 525,
  636, 337, 636, 838,
];
const OTHER_ADVANCE = 600, BOLD_FACTOR = 1.12;

const ruler = {
  font: "10px",
  measureText(text) {
    let advance = 0;
    for (const character of String(text)) advance += ADVANCES[character.codePointAt(0) - 32] ?? OTHER_ADVANCE;
    const size = Number(/([\d.]+)px/.exec(this.font)[1]);
    return { width: (advance / 1000) * size * (this.font.includes("bold") ? BOLD_FACTOR : 1) };
  },
};

const nothing = () => {};

function inertElement() {
  return {
    style: {},
    childNodes: [],
    classList: { add: nothing, remove: nothing },
    getContext: () => ruler,
    appendChild: (child) => child,
    setAttribute: nothing,
    removeAttribute: nothing,
    addEventListener: nothing,
    querySelectorAll: () => [],
  };
}

globalThis.document = { createElement: inertElement, body: inertElement() };
globalThis.console = { log: nothing, info: nothing, warn: nothing, error: (...parts) => (drawn.error = `${parts}`) };
globalThis.setTimeout = globalThis.setInterval = nothing;
globalThis.structuredClone = (value) => (value === undefined ? value : JSON.parse(JSON.stringify(value)));

globalThis.startDrawing = (spec) => {
  globalThis.drawn = {};
  const options = { mode: "vega-lite", renderer: "none", actions: false, defaultStyle: false, tooltip: false };
  embed(inertElement(), spec, options)
    .then(({ view, vgSpec }) => {
      drawn.vega = vgSpec;
      return view.toSVG();
    })
    .then(
      (svg) => (drawn.svg = svg),
      (error) => (drawn.error = `${error}\n${error.stack}`),
    );
};
