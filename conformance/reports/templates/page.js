// The results, the filters, and drawing what the address asks for.
const data = JSON.parse(byId("data").textContent);
const form = byId("filters");
const isIdle = ({ status }) => status === "unsupported" || status === "unavailable";
const results = data.rows.map((row) => {
  const result = {};
  data.own.forEach((name, at) => (result[name] = row[at]));
  data.shared.forEach((name, at) => (result[name] = data.texts[row[data.own.length + at]]));
  result.key = result.file ? `${result.id} ${result.file}` : result.id;
  return result;
});

function wordsOf(result) {
  const texts = [result.id, ...data.shared.map((name) => result[name])];
  result.words ??= [...texts, ...Object.values(data.groups[result.group] ?? {})].join(" ").toLowerCase();
  return result.words;
}

function draw() {
  const state = view();
  for (const name of FILTERS) {
    const { options } = form.elements[name];
    form.elements[name].selectedIndex = Math.max(0, [...options].findIndex((o) => o.value === state.get(name)));
  }
  form.elements.search.value = state.get("search") ?? "";
  const words = form.elements.search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = (items, names) => {
    const wanted = names.map((name) => [name, form.elements[name].value]).filter(([, value]) => value);
    return items.filter((result) => wanted.every(([name, value]) => result[name] === value));
  };
  const found = results.filter((result) => words.every((word) => wordsOf(result).includes(word)));
  const inAnyPlace = chosen(found, FILTERS.filter((name) => !PLACE.includes(name)));
  const shown = chosen(inAnyPlace, PLACE);
  const explained = shown.filter((result) => result.group !== null);
  byId("matrix").replaceChildren(...matrix(inAnyPlace));
  byId("shown").textContent = `${shown.length} of ${results.length} checks, by cause`;
  byId("causes").replaceChildren(...cards(explained.filter((result) => !isIdle(result)), true));
  byId("passes").replaceChildren(...margins(shown.filter((result) => result.group === null)));
  byId("idle").replaceChildren(...cards(explained.filter(isIdle), false));
}

function applyForm(how) {
  remember(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)), how);
  draw();
}

for (const name of FILTERS) {
  const values = new Set(results.map((result) => result[name]).filter(Boolean));
  form.elements[name].append(...[...values].map((value) => element("option", { value }, value)));
  form.elements[name].parentElement.hidden = !values.size;
}
for (const code of document.querySelectorAll("header pre")) code.replaceWith(copyable(code.textContent));
byId("legend").textContent =
  `${Object.entries(MARKS).map(([status, mark]) => `${mark} ${status}`).join(", ")}. Choose a cell to filter.`;
// Typing a word is one step for Back, and not one for each letter.
form.oninput = ({ target }) =>
  applyForm(target.name === "search" && view().has("search") ? "replaceState" : "pushState");
form.onreset = (event) => {
  event.preventDefault();
  remember(new URLSearchParams(), "pushState");
  draw();
};
form.onsubmit = (event) => event.preventDefault();
window.onpopstate = draw;
for (const link of document.querySelectorAll(".note a")) link.onclick = () => form.scrollIntoView();
draw();
