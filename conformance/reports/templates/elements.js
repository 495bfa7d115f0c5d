// The pieces that the page is built from. Text only ever enters it as text nodes.
const PAGE = 50;
const MARKS = { fail: "✗", error: "!", known: "△", pass: "✓", unsupported: "–", unavailable: "∅" };
const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const joined = (items, key) => [...new Set(items.map(key).filter(Boolean))].join(", ");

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

// The text is selected too, so that Ctrl-C works where a page may not use the clipboard.
function copyable(text) {
  const code = element("pre", { tabIndex: 0 }, text);
  const select = () => getSelection().selectAllChildren(code);
  code.onfocus = () => code.matches(":focus-visible") && select();
  const button = element("button", { type: "button", ariaLive: "polite" }, "Copy");
  button.onclick = () => {
    select();
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
  };
  button.onblur = () => (button.textContent = "Copy");
  return element("div", { className: "copyable" }, code, button);
}

function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return element("dl", {}, ...given.flatMap(
    ([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function paged(items, render, size = PAGE, from = 0) {
  const page = items.slice(from, from + size).map((item, at) => render(item, from + at));
  const left = items.length - from - size;
  if (left <= 0) return page;
  const more = element("button", { type: "button" }, `Show more (${left.toLocaleString("en")} left)`);
  more.onclick = () => {
    const next = paged(items, render, PAGE, from + size);
    more.replaceWith(...next);
    next[0].querySelector("summary").focus();
  };
  return [...page, more];
}
