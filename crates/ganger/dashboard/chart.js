// What was reserved, over time.

import { h } from "./dom.js";
import { amount, clock, percent, time } from "./format.js";

const [WIDTH, HEIGHT] = [600, 100];
const NAMES = { cpu: "CPU", memory: "Memory", gpu: "GPUs" };

/** Each entry with where it begins and ends, over the last hour or since the first. */
function spans(load) {
  const now = Math.max(Date.now(), time(load.at(-1).since));
  const from = Math.min(now - 60e3, Math.max(time(load[0].since), now - 3600e3));
  const x = (at) => (Math.max(0, at - from) / (now - from)) * WIDTH;
  const end = (at) => (load[at + 1] ? x(time(load[at + 1].since)) : WIDTH);
  return {
    from,
    all: load.map((entry, at) => ({ ...entry, left: x(time(entry.since)), right: end(at) })),
  };
}

function area(all, partOf, label) {
  const y = (span) => HEIGHT * (1 - Math.min(1, partOf(span) || 0));
  const line = all
    .map((span, at) => `${at ? "V" : `M${span.left},`}${y(span)}H${span.right}`)
    .join("");
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" };
  return h(
    "svg.chart",
    { ...frame, role: "img", "aria-label": label },
    h("path.area", { d: `${line}V${HEIGHT}H${all[0].left}Z` }),
    h("path.line", { d: line }),
  );
}

const axis = (from) => h("div.axis", h("span", clock(from)), h("span", "now"));

export function resourceCharts(load) {
  const { from, all } = spans(load);
  const chart = ({ name, used, total }) => {
    const partOf = (span) => span.resources.find((other) => other.name === name)?.used / total;
    return h(
      "section.card",
      { key: name },
      h("div.heading", h("h2", NAMES[name] ?? name), h("strong", percent(used / total))),
      h("p.remark", `${amount(name, used)} of ${amount(name, total)} reserved`),
      area(all, partOf, `${name} reserved over time`),
      axis(from),
    );
  };
  return h(
    "div.tiles",
    load
      .at(-1)
      .resources.filter((resource) => resource.total)
      .map(chart),
  );
}

export function gpuStrips(load, nodes) {
  const { from, all } = spans(load);
  const strip = ([id, part]) => {
    const [, name, position] = id.match(/(.*)\/(\d+)$/);
    const node = nodes.find((other) => other.name === name);
    const isBusy = node?.busy_gpus.includes(node.gpus[position]);
    return h(
      "div.strip",
      { key: id },
      h("span", nodes.length > 1 ? id : `GPU ${position}`),
      area(all, (span) => span.gpus[id], `GPU ${id} reserved over time`),
      h("span.remark", part ? percent(part) : isBusy ? "in other use" : "free"),
    );
  };
  return [Object.entries(load.at(-1).gpus).map(strip), h("div.strip", h("span"), axis(from))];
}
