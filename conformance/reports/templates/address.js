// The view lives in the address, so that reload, Back and a link all give the same page.
const FILTERS = ["status", "family", "route", "runtime", "dtype", "file"];
const view = () => new URLSearchParams(location.hash.slice(1));

function remember(state, how) {
  if (String(state) !== String(view())) history[how](null, "", `#${state}`);
}

// Nothing is built until it is opened, which keeps large reports quick.
function fold(name, heading, fill, openAtFirst = false) {
  const flipped = view().getAll("toggled").includes(name);
  const details = element("details", { open: flipped !== openAtFirst }, element("summary", {}, heading));
  const build = () => details.open && details.children.length === 1 && details.append(...fill());
  details.ontoggle = () => {
    if (!details.isConnected) return;
    build();
    const state = view();
    const names = new Set(state.getAll("toggled"));
    details.open === openAtFirst ? names.delete(name) : names.add(name);
    state.delete("toggled");
    names.forEach((each) => state.append("toggled", each));
    remember(state, "replaceState");
  };
  build();
  return details;
}

// A list is long enough to reach whatever the address has opened in it.
function reach(names, least) {
  const toggled = new Set(view().getAll("toggled"));
  return Math.max(least, names.findLastIndex((name) => toggled.has(name)) + 1);
}
