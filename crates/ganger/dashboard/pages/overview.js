// What runs, what waits, and who has the machines.

import { action, isAdmin } from "../actions.js";
import { get, post } from "../api.js";
import { gpuStrips, resourceCharts } from "../chart.js";
import { h } from "../dom.js";
import { count, percent, quantity } from "../format.js";
import { badge, card, empty, heading, jobTable, meter, prose, table } from "../parts.js";

const SHOWN = 8;

/** Its guarantee, and its weight's part of what its parent has beyond the guarantees, among the
 * siblings that have work. */
function entitlement(queue, queues, resources) {
  if (!queue) return 1;
  const { parent } = queue.spec;
  const whole = entitlement(
    queues.find((it) => it.name === parent),
    queues,
    resources,
  );
  const rivals = queues.filter((it) => it.spec.parent === parent && (it.jobs || it === queue));
  const parts = (amounts = {}) =>
    resources
      .filter((it) => it.total && it.name in amounts)
      .map((it) => quantity(amounts[it.name]) / it.total);
  const guaranteed = (it) => Math.max(0, ...parts(it.spec.guarantee));
  const weight = (it) => it.spec.weight ?? 1;
  const sum = (of) => rivals.reduce((total, it) => total + of(it), 0);
  const rest = Math.max(0, whole - sum(guaranteed));
  const ceiling = parts(queue.spec.ceiling);
  const most = ceiling.length ? Math.min(whole, Math.max(...ceiling)) : whole;
  return Math.min(most, guaranteed(queue) + (rest * weight(queue)) / sum(weight));
}

function queueTable(queues, resources, me) {
  const act = (queue, verb) =>
    action(verb, () => post(`/v1/queues/${encodeURIComponent(queue.name)}/${verb.toLowerCase()}`));
  const columns = {
    Queue: (it) => [
      it.spec.parent && h("span.id", `${it.spec.parent} /`),
      h("a", { href: `#/jobs?queue=${encodeURIComponent(it.name)}` }, it.name),
      it.paused && badge("paused"),
      it.closed && badge("closed"),
    ],
    "Share, against entitlement": (it) => {
      const due = entitlement(it, queues, resources);
      return h("span.progress", meter(it.share, due), `${percent(it.share)}, due ${percent(due)}`);
    },
    "~Jobs": (it) => count(it.jobs),
    "~Waiting": (it) => count(it.waiting_jobs),
  };
  const buttons = (it) =>
    h("div.tools", act(it, it.paused ? "Resume" : "Pause"), act(it, it.closed ? "Open" : "Close"));
  return table(queues, (it) => it.name, isAdmin(me) ? { ...columns, "": buttons } : columns);
}

function someJobs(title, jobs, state, otherwise) {
  const all = jobs.length > SHOWN && h("a", { href: `#/jobs?state=${state}` }, "See all");
  return card(title, jobs.length ? jobTable(jobs.slice(0, SHOWN)) : empty(prose(otherwise)), all);
}

export const overview = () => ({
  title: "Overview",
  load: () =>
    Promise.all([
      ...["server", "load", "queues", "nodes"].map((it) => get(`/v1/${it}`)),
      get("/v1/jobs", { state: "running,finishing", limit: SHOWN + 1 }),
      get("/v1/jobs", { state: "pending,suspended", limit: SHOWN + 1 }),
    ]),
  show: ([server, load, queues, nodes, running, waiting], me) => [
    heading("Overview", h("span.remark", `${server.engine} engine · version ${server.version}`)),
    server.refusing && h("div.notice.bad", `New work is refused: ${server.refusing}`),
    resourceCharts(load),
    Object.keys(load.at(-1).gpus).length > 0 && card("Each GPU", gpuStrips(load, nodes)),
    someJobs("Running", running, "running", "Nothing runs. Try `ganger run -- echo hello`."),
    someJobs("Waiting", waiting, "pending", "Nothing waits."),
    card("Queues", queueTable(queues, server.resources, me)),
  ],
});
