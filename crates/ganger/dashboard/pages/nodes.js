// The machines.

import { action, isAdmin } from "../actions.js";
import { get, post } from "../api.js";
import { h } from "../dom.js";
import { amount, count } from "../format.js";
import { badge, card, empty, facts, heading, meter } from "../parts.js";

function buttons({ name, state }) {
  const order = (verb, question) =>
    action(
      verb,
      (body) => post(`/v1/nodes/${encodeURIComponent(name)}/${verb.toLowerCase()}`, body),
      question,
    );
  const fields = [{ name: "within", label: "How long attempts may go on", hint: "10m" }];
  return [
    order(["cordoned", "draining"].includes(state) ? "Uncordon" : "Cordon"),
    order("Drain", {
      title: `Drain ${name}?`,
      text: "What still runs then is stopped and requeued.",
      fields,
    }),
  ];
}

function nodeCard(node, me) {
  const use = ({ name, used, total }) => [
    name,
    h("span.progress", meter(used / total), `${amount(name, used)} of ${amount(name, total)}`),
  ];
  const labels = Object.entries(node.labels).map(([name, value]) => h("code", `${name}=${value}`));
  const body = [
    facts({ ...Object.fromEntries(node.resources.filter((resource) => resource.total).map(use)) }),
    facts({
      Attempts: count(node.attempts),
      "GPUs in other use": node.busy_gpus.join(", "),
      Labels: labels,
    }),
  ];
  return card(node.name, body, badge(node.state), isAdmin(me) && buttons(node));
}

export const nodes = () => ({
  title: "Nodes",
  load: () => get("/v1/nodes"),
  show: (all, me) => [
    heading("Nodes"),
    all.length
      ? all.map((node) => nodeCard(node, me))
      : h("section.card", empty("The cluster reports no node.")),
  ],
});
