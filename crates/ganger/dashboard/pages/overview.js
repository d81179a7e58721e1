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
    queues.find((other) => other.name === parent),
    queues,
    resources,
  );
  const rivals = queues.filter(
    (other) => other.spec.parent === parent && (other.jobs || other === queue),
  );
  const parts = (amounts = {}) =>
    resources
      .filter((resource) => resource.total && resource.name in amounts)
      .map((resource) => quantity(amounts[resource.name]) / resource.total);
  const guaranteed = (rival) => Math.max(0, ...parts(rival.spec.guarantee));
  const weight = (rival) => rival.spec.weight ?? 1;
  const sum = (of) => rivals.reduce((total, rival) => total + of(rival), 0);
  const rest = Math.max(0, whole - sum(guaranteed));
  const ceiling = parts(queue.spec.ceiling);
  const most = ceiling.length ? Math.min(whole, Math.max(...ceiling)) : whole;
  return Math.min(most, guaranteed(queue) + (rest * weight(queue)) / sum(weight));
}

function queueTable(queues, resources, me) {
  const act = (queue, verb) =>
    action(verb, () => post(`/v1/queues/${encodeURIComponent(queue.name)}/${verb.toLowerCase()}`));
  const columns = {
    Queue: (queue) => [
      queue.spec.parent && h("span.id", `${queue.spec.parent} /`),
      h("a", { href: `#/jobs?queue=${encodeURIComponent(queue.name)}` }, queue.name),
      queue.paused && badge("paused"),
      queue.closed && badge("closed"),
    ],
    "Share, against entitlement": (queue) => {
      const due = entitlement(queue, queues, resources);
      return h(
        "span.progress",
        meter(queue.share, due),
        `${percent(queue.share)}, due ${percent(due)}`,
      );
    },
    "~Jobs": (queue) => count(queue.jobs),
    "~Waiting": (queue) => count(queue.waiting_jobs),
  };
  const buttons = (queue) =>
    h(
      "div.tools",
      act(queue, queue.paused ? "Resume" : "Pause"),
      act(queue, queue.closed ? "Open" : "Close"),
    );
  return table(queues, (queue) => queue.name, isAdmin(me) ? { ...columns, "": buttons } : columns);
}

function someJobs(title, jobs, state, otherwise) {
  const all = jobs.length > SHOWN && h("a", { href: `#/jobs?state=${state}` }, "See all");
  return card(title, jobs.length ? jobTable(jobs.slice(0, SHOWN)) : empty(prose(otherwise)), all);
}

export const overview = () => ({
  title: "Overview",
  load: () =>
    Promise.all([
      ...["server", "load", "queues", "nodes"].map((route) => get(`/v1/${route}`)),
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
