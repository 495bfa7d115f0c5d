// Families by runtime and route. A cell chooses its checks, and the others stay in view.
const PLACE = ["family", "runtime", "route"];

function cell(members, place) {
  if (!members) return element("td", {});
  const counts = grouped(members, (result) => result.status);
  const present = Object.keys(MARKS).filter((status) => counts.has(status));
  const judged = present.filter((status) => !isIdle({ status }));
  const marks = (judged.length ? judged : present).map((s) => MARKS[s] + counts.get(s).length);
  const title = `${Object.values(place).join(", ")}: ` +
    present.map((status) => `${counts.get(status).length} ${status}`).join(", ");
  const ariaPressed = String(PLACE.every((name) => form.elements[name].value === place[name]));
  const onclick = () => {
    for (const name of PLACE) form.elements[name].value = place[name];
    applyForm("pushState");
    byId("shown").focus();
    byId("shown").scrollIntoView();
  };
  const button = element("button", { title, ariaLabel: title, ariaPressed, onclick }, marks.join(" "));
  return element("td", { className: present[0] }, button);
}

function matrix(shown) {
  const runtimes = [...grouped(shown, (result) => result.runtime)].map(([runtime, members]) => [
    runtime,
    [...new Set(members.map((result) => result.route))].sort(),
  ]);
  const columns = runtimes.flatMap(([runtime, routes]) => routes.map((route) => [runtime, route]));
  const head = (cells) => element("tr", {}, element("td", {}), ...cells);
  const families = grouped(shown, (result) => result.family);
  const rows = data.families.filter((family) => families.has(family)).map((family) => {
    const cells = grouped(families.get(family), (result) => `${result.runtime}/${result.route}`);
    return element("tr", {}, element("th", { scope: "row" }, family),
      ...columns.map(([runtime, route]) =>
        cell(cells.get(`${runtime}/${route}`), { family, runtime, route })));
  });
  return [
    head(runtimes.map(([name, routes]) => element("th", { colSpan: routes.length }, name))),
    head(columns.map(([, route]) => element("th", { scope: "col" }, route))),
    ...rows,
  ];
}
