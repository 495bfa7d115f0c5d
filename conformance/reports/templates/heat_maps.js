// A failure's tensors, as grids with true indexes, a scale, and values for any pointer or key.
const ERROR = "error over bound";
const EXACT = 1e29; // A ratio above this means that only the exact value is allowed.
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const decoded = (panel) =>
  new Float32Array(Uint8Array.from(atob(panel.data), (c) => c.charCodeAt(0)).buffer);
const largest = (values) => Math.max(0, ...values.filter((v) => Math.abs(v) < EXACT).map(Math.abs));

function short(value, digits = 3) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : value < 0 ? "−∞" : "∞";
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) >= 1e7 || (rounded && Math.abs(rounded) < 1e-4)
    ? rounded.toExponential() : rounded.toLocaleString("en", { maximumFractionDigits: 12 });
}

// A scale gives a value's colour, a mark that shows without colour, and its words.
function signedScale(limit, minusInfinity) {
  return {
    keys: limit ? [-limit, -limit / 2, 0, limit / 2, limit] : [0],
    words: (value, digits) => (value === -Infinity ? minusInfinity : short(value, digits)),
    paint(value) {
      if (value === -Infinity) return ["#444", "·", "#fff"];
      if (!Number.isFinite(value)) return ["#000", Number.isNaN(value) ? "N" : "∞", "#fff"];
      const strength = Math.min(1, Math.abs(value) / (limit || 1));
      return [`hsl(${value < 0 ? 215 : 25} 80% ${100 - 50 * strength}%)`, value < 0 ? "-" : "", "#000"];
    },
  };
}

// It is logarithmic, and the same in every map, so that 1.03 never looks like 690,000.
const errorScale = {
  keys: [0, 1, 2, 100, 1e4, 1e6],
  words: (value, digits) => (value > EXACT && value < Infinity ? "must be exact" : short(value, digits)),
  paint(value) {
    if (!Number.isFinite(value)) return ["#000", Number.isNaN(value) ? "N" : "∞", "#fff"];
    if (value <= 1) return [`hsl(0 0% ${100 - 20 * value}%)`, "", "#000"];
    const depth = Math.min(1, Math.log10(value) / 6);
    return [`hsl(${55 - 75 * depth} 95% ${75 - 50 * depth}%)`, "×", depth > 0.45 ? "#fff" : "#000"];
  },
};

function painted(tag, scale, value) {
  const [background, mark, color] = scale.paint(value);
  const made = element(tag, {}, mark);
  Object.assign(made.style, { background, color });
  return made;
}

function legend(scale, values) {
  const special = new Set(values.filter((value) => !(Math.abs(value) < EXACT)));
  return element("p", { className: "scale" }, ...[...scale.keys, ...special].map(
    (value) => element("span", {}, painted("i", scale, value), scale.words(value, 2))));
}

function heatMap(title, panel, scale) {
  const values = decoded(panel);
  // Results of 0.1.0 do not record the indexes.
  const [rows, columns] = [panel.rows, panel.columns].map((axis, at) =>
    axis ?? { name: ["rows", "columns"][at], shown: [...Array(panel.shape[at]).keys()] });
  const readout = element("p", { className: "readout", ariaLive: "polite" });
  const cells = rows.shown.map((_, y) => columns.shown.map((_, x) =>
    painted("td", scale, values[y * columns.shown.length + x])));
  let chosen = [0, 0];

  function choose(y, x) {
    if (!cells[y]?.[x]) return;
    cells[chosen[0]][chosen[1]].className = "";
    cells[y][x].className = "chosen";
    chosen = [y, x];
    const value = scale.words(values[y * columns.shown.length + x], 7);
    readout.textContent = `[${rows.shown[y]}, ${columns.shown[x]}] = ${value}`;
  }

  cells.forEach((row, y) => row.forEach((cell, x) => {
    cell.onclick = cell.onmousemove = () => choose(y, x);
  }));
  const ticks = columns.shown.filter((_, x) => x % 4 === 0);
  const grid = element("table", { className: "map", tabIndex: 0, ariaLabel: `${title}; arrow keys read it` },
    element("tr", {}, element("th", {}), ...ticks.map((tick, at) =>
      element("th", { colSpan: Math.min(4, columns.shown.length - 4 * at) }, String(tick)))),
    ...cells.map((row, y) => element("tr", {}, element("th", {}, String(rows.shown[y])), ...row)));
  grid.onkeydown = (event) => {
    if (!STEPS[event.key]) return;
    event.preventDefault();
    choose(chosen[0] + STEPS[event.key][0], chosen[1] + STEPS[event.key][1]);
    grid.querySelector(".chosen").scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  choose(0, 0);
  if (panel.worst) choose(rows.shown.indexOf(panel.worst[0]), columns.shown.indexOf(panel.worst[1]));
  const extent = ({ name, shown, size }) =>
    !size ? name : `${shown.length < size ? `${shown.length} of` : "all"} ${short(size, 9)} ${name}`;
  return element("figure", {},
    element("figcaption", {}, element("b", {}, title), panel.part ? ` (${panel.part})` : "",
      element("br", {}), `↓ ${extent(rows)}, → ${extent(columns)}`),
    element("div", { className: "scroll" }, grid), readout, legend(scale, values));
}

function heatMaps({ panels, origin, wrong }) {
  // The right values set the scale, or one wild value would blank both maps.
  const limit = largest(decoded(panels.expected)) || largest(decoded(panels.actual));
  const scales = {
    mask: panels.mask && signedScale(largest(decoded(panels.mask)), "hidden"),
    expected: signedScale(limit, "−∞"),
    actual: signedScale(limit, "−∞"),
    [ERROR]: errorScale,
  };
  const maps = Object.keys(scales).filter((title) => panels[title]);
  const shown = decoded(panels[ERROR]).filter((value) => !(value <= 1)).length;
  const extent = wrong === undefined
    ? `Indexes count from ${origin}.`
    : `They show ${short(shown, 9)} of the ${counted(wrong, "wrong element")} that were compared.` +
      (panels.mask ? "" : " No key is hidden from these queries.");
  return [
    element("div", { className: "maps" }, ...maps.map((t) => heatMap(t, panels[t], scales[t]))),
    element("p", { className: "quiet" }, `Point at a map, or use the arrow keys in it. ${extent} ` +
      "The maps show arithmetic. They do not explain a model's decisions."),
  ];
}
