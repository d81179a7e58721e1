// Services, schedules and templates.

import { action, owns } from "../actions.js";
import { get, post, send } from "../api.js";
import { h } from "../dom.js";
import { date, plural, relative, time } from "../format.js";
import {
  badge,
  card,
  empty,
  eventList,
  facts,
  heading,
  jobLink,
  meter,
  prose,
  table,
  when,
} from "../parts.js";

const sectionOf = (it) => (it.service ? "services" : "schedules");
const serving = (it) => `${it.replicas.running} of ${it.replicas.total}`;
const underWay = ({ operation }) => (operation && !operation.outcome ? operation : null);
const state = (it) => badge(it.template && it.state !== "suspended" ? it.kind : it.state);

const name = (it) => [
  h("a", { href: `#/${sectionOf(it)}/${it.id}` }, it.name),
  it.service && it.message && h("div.remark", prose(it.message)),
];

const list = (title, advice, columns) => () => ({
  title,
  load: () => get("/v1/standing"),
  show(all) {
    const own = all.filter((it) => sectionOf(it) === title.toLowerCase());
    const body = own.length ? table(own, (it) => it.id, columns) : empty(prose(advice));
    return [heading(title), h("section.card", body)];
  },
});

export const services = list("Services", "There is none. Submit a file with `kind: service`.", {
  Service: name,
  State: state,
  Serving: (it) => h("span.progress", meter(it.replicas.running / it.replicas.total), serving(it)),
  "~Revision": (it) => it.revision,
  "~Owner": (it) => it.owner,
});

export const schedules = list("Schedules", "There is none. Submit a job that has a `schedule`.", {
  Name: name,
  State: state,
  "~When": ({ template }) => (template.cron ? h("code", template.cron) : "when triggered"),
  "Next run": ({ template }) => when(template.next_runs[0]),
  "~Last run": ({ template }) => template.last_run && jobLink(template.last_run),
  "~Owner": (it) => it.owner,
});

function buttons(it) {
  const path = `/v1/standing/${it.id}`;
  const order = (verb, route, question) =>
    action(verb, (body) => post(`${path}/${route}`, body), question);
  const remove = async () => {
    await send("DELETE", path);
    location.hash = `#/${sectionOf(it)}`;
  };
  const trigger = async () => {
    location.hash = `#/jobs/${(await post(`${path}/trigger`)).id}`;
  };
  const number = (name, label, value) => [{ name, label, value, type: "number" }];
  const stepwise = [{ name: "incremental", type: "checkbox", label: "A step at a time" }];
  const ofService = () => [
    it.reason === "canary" && order("Promote", "promote"),
    it.reason === "crash_loop" && order("Retry", "retry"),
    underWay(it.service) && order("Cancel", "cancel", { title: "Cancel what is under way?" }),
    order("Bounce", "bounce", { title: `Replace the instances of ${it.name}?`, fields: stepwise }),
    order("Scale", "scale", {
      title: `Scale ${it.name}`,
      fields: number("replicas", "Instances", it.replicas.total),
    }),
    it.service.revisions.length > 1 &&
      order("Roll back", "rollback", {
        title: `Roll ${it.name} back`,
        fields: number("to", "Revision, or none for the last that ran"),
      }),
  ];
  return [
    it.service ? ofService() : action("Run now", trigger),
    it.state === "suspended"
      ? order("Resume", "resume")
      : it.kind !== "template" && order("Suspend", "suspend", { title: `Suspend ${it.name}?` }),
    action("Remove", remove, { title: `Remove ${it.name}?` }),
  ];
}

function operationCard(it) {
  const { operation, instances } = it.service;
  const isNew = (one) =>
    operation.revision
      ? one.revision === operation.revision
      : time(one.started_at) >= time(operation.started_at);
  const ready = instances.filter((one) => one.state === "ready" && isNew(one)).length;
  const title = operation.revision ? `Deploy of revision ${operation.revision}` : "Bounce";
  const progress = [
    meter(ready / it.replicas.total),
    `${plural(ready, "new instance")} of ${it.replicas.total} ready`,
  ];
  return card(
    title,
    [
      !operation.outcome && h("span.progress.long", progress),
      operation.message && h("p", prose(operation.message)),
      facts({
        Began: when(operation.started_at),
        By: operation.by,
        Ended: when(operation.ended_at),
        Deadline: !operation.outcome && when(operation.deadline),
      }),
    ],
    badge(operation.outcome ?? "running"),
  );
}

function serviceCards(it) {
  const { operation, instances, revisions, failures } = it.service;
  const failure = (one) =>
    h("div.notice.bad", jobLink(one.job, `Instance ${one.index}`), `: ${one.message}`);
  const instanceColumns = {
    Index: (one) => one.index,
    State: (one) => badge(one.state),
    Job: (one) => jobLink(one.job),
    Revision: (one) => one.revision,
    "~Node": (one) => one.node,
    "~Address": (one) => one.address && h("code", one.address),
    "~Started": (one) => when(one.started_at),
  };
  const revisionColumns = {
    Revision: (one) => [one.number, one.copy_of && h("span.remark", ` a copy of ${one.copy_of}`)],
    Outcome: (one) => badge(one.outcome ?? "running"),
    By: (one) => one.by,
    Made: (one) => when(one.created_at),
  };
  return [
    failures.map(failure),
    operation && operationCard(it),
    card(
      "Instances",
      instances.length ? table(instances, (one) => one.job, instanceColumns) : empty("None runs."),
    ),
    card(
      "Revisions",
      table(revisions.toReversed(), (one) => one.number, revisionColumns),
    ),
  ];
}

const nextRuns = ({ next_runs }) =>
  next_runs.length > 0 &&
  card(
    "Next runs",
    table(next_runs, (at) => at, { "Your time": date, "": relative }),
  );

export function standing({ id }) {
  const page = {
    title: "",
    async load() {
      const found = await Promise.all([
        get(`/v1/standing/${id}`),
        get(`/v1/standing/${id}/events`),
      ]);
      page.title = found[0].name;
      return found;
    },
    show: ([it, events], me) => [
      heading([it.name, state(it)], owns(me, it) && buttons(it)),
      facts({
        Owner: it.owner,
        Queue: it.queue,
        Revision: it.revision,
        Serving: it.service && serving(it),
        Cron: it.template?.cron && h("code", it.template.cron),
        "Time zone": it.template?.time_zone,
        "Last run": it.template?.last_run && jobLink(it.template.last_run),
      }),
      it.service &&
        it.message &&
        !underWay(it.service) &&
        h("div.notice", h("p", prose(it.message))),
      it.service ? serviceCards(it) : nextRuns(it.template),
      card("Events", eventList(events)),
    ],
  };
  return page;
}
