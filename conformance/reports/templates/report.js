"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const results = data.rows.map((row) => {
  const result = { maps: row.at(-1) };
  data.columns.forEach((name, at) => (result[name] = data.texts[row[at]]));
  result.words = [result.id, result.tags, result.cause, result.diagnosis].join(" ").toLowerCase();
  return result;
});
const MARKS = { fail: "✗", error: "!", known: "△", pass: "✓", unsupported: "–", unavailable: "∅" };
const URGENCY = Object.keys(MARKS);
const FILTERS = ["status", "family", "route", "runtime", "dtype"];
const PAGE = 50;
const CELL = 14;
const form = document.getElementById("filters");

// Text only ever enters the page as text nodes.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    groups.has(name) ? groups.get(name).push(item) : groups.set(name, [item]);
  }
  return groups;
}

function cell(members, choice) {
  if (!members) return element("td", {});
  const counts = grouped(members, (result) => result.status);
  const present = URGENCY.filter((status) => counts.has(status));
  const judged = present.filter((status) => !status.startsWith("un"));
  const marks = (judged.length ? judged : present).map((s) => MARKS[s] + counts.get(s).length);
  const title = present.map((status) => `${counts.get(status).length} ${status}`).join(", ");
  const onclick = () => {
    for (const [name, value] of Object.entries(choice)) form.elements[name].value = value;
    draw();
  };
  const button = element("button", { title, ariaLabel: title, onclick }, marks.join(" "));
  return element("td", { className: present[0] }, button);
}

function drawMatrix(shown) {
  const runtimes = [...grouped(shown, (result) => result.runtime)].map(([runtime, members]) => [
    runtime,
    [...new Set(members.map((result) => result.route))],
  ]);
  const columns = runtimes.flatMap(([runtime, routes]) => routes.map((route) => [runtime, route]));
  const head = (cells) => element("tr", {}, element("td", {}), ...cells);
  const rows = [...grouped(shown, (result) => result.family)].map(([family, members]) => {
    const cells = grouped(members, (result) => `${result.runtime}/${result.route}`);
    return element("tr", {}, element("th", { scope: "row" }, family),
      ...columns.map(([runtime, route]) =>
        cell(cells.get(`${runtime}/${route}`), { family, runtime, route })));
  });
  document.getElementById("matrix").replaceChildren(
    head(runtimes.map(([name, routes]) => element("th", { colSpan: routes.length }, name))),
    head(columns.map(([, route]) => element("th", { scope: "col" }, route))),
    ...rows);
}

const decoded = (panel) =>
  new Float32Array(Uint8Array.from(atob(panel.data), (c) => c.charCodeAt(0)).buffer);
const largest = (values) => Math.max(0, ...values.filter(Number.isFinite).map(Math.abs));
const short = (value) => String(Number(value.toPrecision(4)));

// A colour, and a mark for whatever must be seen without colour.
function paint(title, value, limit) {
  if (title === "mask" && value === -Infinity) return ["#444", "·"];
  if (!Number.isFinite(value)) return ["#000", Number.isNaN(value) ? "N" : "∞"];
  if (title === "error over bound")
    return value > 1 ? ["#b42318", "×"] : [`hsl(0 0% ${100 - 25 * value}%)`, ""];
  const strength = limit ? Math.min(1, Math.abs(value) / limit) : 0;
  return [`hsl(${value < 0 ? 215 : 25} 80% ${100 - 55 * strength}%)`, value < 0 ? "-" : ""];
}

function heatMap(title, panel, sharedLimit) {
  const values = decoded(panel);
  const [rows, columns] = panel.shape;
  const limit = title === "mask" ? largest(values) : sharedLimit;
  const captions = {
    mask: "mask (· hidden)",
    "error over bound": `error over bound (× above 1: ${values.filter((v) => !(v <= 1)).length})`,
  };
  const caption = captions[title] ?? `${title} (±${short(limit)})`;
  const size = { width: columns * CELL, height: rows * CELL };
  const canvas = element("canvas", { ...size, role: "img", ariaLabel: caption });
  const pen = Object.assign(canvas.getContext("2d"), { font: "11px sans-serif", textAlign: "center" });
  values.forEach((value, at) => {
    const [x, y] = [(at % columns) * CELL, Math.floor(at / columns) * CELL];
    const [colour, mark] = paint(title, value, limit);
    pen.fillStyle = colour;
    pen.fillRect(x, y, CELL, CELL);
    pen.fillStyle = mark === "-" ? "#000" : "#fff";
    pen.fillText(mark, x + CELL / 2, y + CELL - 3);
  });
  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const [row, column] = [Math.floor(offsetY / CELL), Math.floor(offsetX / CELL)];
    canvas.title = `+[${row}, ${column}] = ${values[row * columns + column]}`;
  };
  return element("figure", {}, element("figcaption", {}, caption), canvas);
}

function particulars(result) {
  const ratio = result.ratio >= 1e30 ? "no error is allowed here" : result.ratio?.toPrecision(3);
  const facts = {
    Clause: result.clause, Cause: result.cause, Diagnosis: result.diagnosis, Detail: result.detail,
    "Error / bound": ratio, Remedy: result.remedy, Note: result.note, Ran: result.ran,
    Where: result.region, Rerun: result.rerun,
  };
  const list = element("dl", {}, ...Object.entries(facts).filter(([, text]) => text).flatMap(
    ([name, text]) => [
      element("dt", {}, name),
      element("dd", { className: ["Detail", "Rerun"].includes(name) ? "code" : "" }, text),
    ]));
  if (!result.maps) return [list];
  const panels = result.maps.panels;
  const limit = Math.max(largest(decoded(panels.expected)), largest(decoded(panels.actual)));
  const order = ["mask", "expected", "actual", "error over bound"].filter((title) => panels[title]);
  return [
    list,
    element("div", { className: "maps" }, ...order.map((t) => heatMap(t, panels[t], limit))),
    element("p", { className: "quiet" }, `From ${result.maps.origin}; a row for each query. ` +
      "The maps show arithmetic. They do not explain a model's decisions."),
  ];
}

// Nothing is built until it is opened, which keeps large reports quick.
function fold(heading, className, fill, open) {
  const details = element("details", { open }, element("summary", { className }, heading));
  const build = () => details.open && details.children.length === 1 && details.append(...fill());
  details.ontoggle = build;
  build();
  return details;
}

function paged(items, render, from = 0) {
  const page = items.slice(from, from + PAGE).map((item, at) => render(item, from + at));
  if (from + PAGE >= items.length) return page;
  const onclick = () => more.replaceWith(...paged(items, render, from + PAGE));
  const more = element("button", { onclick }, `Show more of the last ${items.length - from - PAGE}`);
  return [...page, more];
}

function drawGroups(shown) {
  const groups = [...grouped(shown, (r) => `${r.status} ${r.diagnosis}`).values()];
  const rank = (members) => URGENCY.indexOf(members[0].status);
  groups.sort((a, b) => rank(a) - rank(b) || b.length - a.length);
  document.getElementById("groups").replaceChildren(...paged(groups, (members, place) => {
    const { status, diagnosis } = members[0];
    const heading = `${MARKS[status]} ${status} ×${members.length}${diagnosis ? ": " + diagnosis : ""}`;
    const open = place === 0 && rank(members) < URGENCY.indexOf("pass");
    const check = (result, at) => fold(result.id, "", () => particulars(result), open && at === 0);
    return fold(heading, status, () => paged(members, check), open);
  }));
}

function draw() {
  const chosen = FILTERS.map((name) => [name, form.elements[name].value]).filter(([, v]) => v);
  const words = form.elements.search.value.toLowerCase().split(/\s+/);
  const shown = results.filter((result) =>
    chosen.every(([name, value]) => result[name] === value) &&
    words.every((word) => result.words.includes(word)));
  document.getElementById("shown").textContent = `${shown.length} of ${results.length} checks, by cause`;
  drawMatrix(shown);
  drawGroups(shown);
}

for (const name of FILTERS)
  for (const value of new Set(results.map((result) => result[name])))
    form.elements[name].append(element("option", { value }, value));
document.getElementById("legend").textContent =
  URGENCY.map((status) => `${MARKS[status]} ${status}`).join("   ") + ". Click a cell to filter.";
form.oninput = draw;
form.onreset = () => setTimeout(draw);
form.onsubmit = (event) => event.preventDefault();
draw();
