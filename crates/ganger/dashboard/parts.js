// What several pages are made of.

import { h } from "./dom.js";
import { clock, count, date, relative, took } from "./format.js";

export const STATES = ["succeeded", "failed", "running", "cancelled", "skipped", "pending"];

export const isFinal = (job) => ["succeeded", "failed", "cancelled"].includes(job.state);
export const badge = (state) => h("span.badge", { "data-state": state }, state);
export const when = (at) => at && h("time", { datetime: at, title: date(at) }, relative(at));
export const jobLink = (id, text = id) => h("a", { href: `#/jobs/${id}` }, text);
export const empty = (...words) => h("p.empty", words);

/** Shows what stands between backticks as code. */
export const prose = (text) =>
  (text ?? "").split("`").map((piece, at) => (at % 2 ? h("code", piece) : piece));

export const heading = (title, ...tools) => h("div.heading", h("h1", title), h("div.tools", tools));

export const card = (title, body, ...tools) =>
  h("section.card", { key: title }, h("div.heading", h("h2", title), h("div.tools", tools)), body);

export const facts = (pairs) =>
  h(
    "dl.facts",
    Object.entries(pairs).map(([name, value]) => value && h("div", h("dt", name), h("dd", value))),
  );

export const scroller = (label, ...content) =>
  h("div.scroller", { tabindex: 0, role: "group", "aria-label": label }, content);

/** A column whose name starts with `~` is left out on a narrow screen. */
export function table(rows, keyOf, columns) {
  const cells = (tag, content) =>
    Object.entries(columns).map(([name, show]) =>
      h(tag, { class: name[0] === "~" && "wide" }, content(name.replace("~", ""), show)),
    );
  const row = (item) =>
    h(
      "tr",
      { key: keyOf(item) },
      cells("td", (_, show) => show(item)),
    );
  const head = h(
    "thead",
    h(
      "tr",
      cells("th", (name) => name),
    ),
  );
  return h("div.scroller", h("table", head, h("tbody", rows.map(row))));
}

export function progress(counts) {
  const states = STATES.filter((state) => counts[state]);
  const label = states.map((state) => `${count(counts[state])} ${state}`).join(", ");
  const piece = (state) => h("i", { "data-state": state, style: `flex-grow:${counts[state]}` });
  return h(
    "span.progress",
    { title: label },
    h("span.bar", { role: "img", "aria-label": label }, states.map(piece)),
    `${count(counts.succeeded)}/${count(counts.total)}`,
  );
}

export const meter = (part, mark) =>
  h(
    "span.meter",
    { "aria-hidden": "true" },
    h("i", { style: `width:${Math.min(1, part || 0) * 100}%` }),
    mark != null && h("b", { style: `left:${Math.min(1, mark) * 100}%` }),
  );

export const jobTable = (jobs) =>
  table(jobs, (job) => job.id, {
    Job: (job) => [
      jobLink(job.id, [h("span.id", job.id), job.name]),
      job.state !== "succeeded" && job.message && h("div.remark", prose(job.message)),
    ],
    State: (job) => badge(job.state),
    "~Replicas": (job) => progress(job.replicas),
    "~Owner": (job) => job.owner,
    "~Queue": (job) => job.queue,
    "~Submitted": (job) => when(job.submitted_at),
    Time: took,
  });

export function eventList(events) {
  const line = ({ seq, at, message }) =>
    h("li", { key: seq }, h("time", { title: date(at) }, clock(at)), h("span", prose(message)));
  return h("ol.events", { tabindex: 0 }, events.slice(-200).reverse().map(line));
}
