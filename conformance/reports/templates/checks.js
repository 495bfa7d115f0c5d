// The causes, each with its remedy and its clause, and the checks under them.
const NEAREST_SHOWN = 10;
const clauseOf = (result) => result.clause && `${result.clause} ${data.clauses[result.clause] ?? ""}`;

function particulars(result) {
  const ratio = result.ratio === null ? "" : errorScale.words(result.ratio, 3);
  const list = facts({
    File: result.file,
    Detail: result.detail && element("code", {}, result.detail),
    "Error / bound": ratio,
    Where: result.region,
    Note: result.note,
    Clause: result.group === null && clauseOf(result),
    Ran: result.ran,
    Rerun: result.rerun && copyable(result.rerun),
  });
  return result.maps ? [list, ...heatMaps(result.maps)] : [list];
}

function checks(results, heading, least, opensFirst) {
  const check = (result, at) =>
    fold(result.key, element("code", {}, heading(result)), () => particulars(result), opensFirst && !at);
  return paged(results, check, reach(results.map((result) => result.key), least));
}

function card(members, isAlone) {
  const [first] = members;
  const { label, title, effect, snippet } = data.groups[first.group];
  const places = `${joined(members, (r) => r.file ?? r.route)} on ${joined(members, (r) => r.runtime)}`;
  const heading = `${MARKS[first.status]} ${label} ×${members.length}: ${title}`;
  return element("article", {},
    element("h3", { className: first.status }, heading, first.cause ? ` [${first.cause}]` : ""),
    facts({
      Effect: effect,
      In: `${places}, in ${joined(members, (r) => r.dtype)}`,
      Where: joined(members, (r) => r.region),
      Remedy: first.remedy && element("div", {}, first.remedy, snippet && copyable(snippet)),
      Clause: !isIdle(first) && clauseOf(first),
    }),
    fold(`cause ${first.group}`, counted(members.length, "check"),
      () => checks(members, (result) => result.id, PAGE, true), isAlone));
}

function cards(results, mayOpen) {
  const groups = [...grouped(results, (result) => result.group).values()];
  const names = groups.map(([first]) => `cause ${first.group}`);
  return paged(groups, (members) => card(members, mayOpen && groups.length === 1), reach(names, PAGE));
}

function margins(passes) {
  if (!passes.length) return [];
  const worstFirst = passes.toSorted((a, b) => b.ratio - a.ratio);
  const ratios = passes.map((result) => result.ratio).filter((ratio) => ratio !== null);
  const heading = (r) => `${r.ratio === null ? "–" : percent(r.ratio)} ${r.id}${r.note ? " (note)" : ""}`;
  return [
    element("h2", {}, `${counted(passes.length, "passing check")}, the nearest to its bound first`),
    ...(ratios.length ? [histogram(ratios)] : []),
    ...checks(worstFirst, heading, NEAREST_SHOWN, false),
  ];
}
