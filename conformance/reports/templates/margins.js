// How near the passing checks came to their bounds.
const BINS = 20;
const PLOT = { left: 46, top: 18, width: 300, height: 100 };
const percent = (ratio) => `${short(100 * ratio, 2)}%`;

function drawn(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// The counts are on a logarithmic axis, since the few checks near the bound matter most.
function histogram(ratios) {
  const counts = Array(BINS).fill(0);
  for (const ratio of ratios) counts[Math.min(BINS - 1, Math.floor(ratio * BINS))] += 1;
  const decades = Math.max(1, Math.ceil(Math.log10(Math.max(...counts))));
  const bottom = PLOT.top + PLOT.height;
  const x = (share) => PLOT.left + PLOT.width * share;
  const y = (count) => bottom - (PLOT.height * (Math.log10(count) + 0.5)) / (decades + 0.5);
  const label = (text, x, y, anchor) => drawn("text", { x, y, "text-anchor": anchor }, text);
  const sentence = (bin) =>
    `${counted(counts[bin], "check")} at ${percent(bin / BINS)} to ${percent((bin + 1) / BINS)}`;
  const filled = [...counts.keys()].filter((bin) => counts[bin]);
  const powers = [...Array(decades + 1).keys()].map((decade) => 10 ** decade);
  const about = { viewBox: "0 0 364 152", role: "img", "aria-label": filled.map(sentence).join("; ") };
  return drawn("svg", about,
    label("checks", PLOT.left - 4, 9, "end"),
    ...powers.flatMap((count) => [
      drawn("path", { d: `M${x(0)} ${y(count)}H${x(1)}` }),
      label(short(count), PLOT.left - 4, y(count) + 3, "end"),
    ]),
    ...filled.map((bin) => drawn("rect", {
      x: x(bin / BINS), y: y(counts[bin]), width: PLOT.width / BINS - 1, height: bottom - y(counts[bin]),
    }, drawn("title", {}, sentence(bin)))),
    drawn("path", { d: `M${x(0)} ${bottom}H${x(1)}V${PLOT.top}`, class: "axis" }),
    ...[0, 0.25, 0.5, 0.75, 1].map((share) => label(percent(share), x(share), bottom + 13, "middle")),
    label("worst error, as a share of the bound", x(0.5), bottom + 29, "middle"));
}
