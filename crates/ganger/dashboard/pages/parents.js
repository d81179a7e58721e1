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

const sectionOf = (parent) => (parent.service ? "services" : "schedules");
const serving = (parent) => `${parent.replicas.running} of ${parent.replicas.total}`;
const underWay = ({ operation }) => (operation && !operation.outcome ? operation : null);
const state = (parent) =>
  badge(parent.template && parent.state !== "suspended" ? parent.kind : parent.state);

const name = (parent) => [
  h("a", { href: `#/${sectionOf(parent)}/${parent.id}` }, parent.name),
  parent.service && parent.message && h("div.remark", prose(parent.message)),
];

const list = (title, advice, columns) => () => ({
  title,
  load: () => get("/v1/standing"),
  show(all) {
    const own = all.filter((parent) => sectionOf(parent) === title.toLowerCase());
    const body = own.length ? table(own, (parent) => parent.id, columns) : empty(prose(advice));
    return [heading(title), h("section.card", body)];
  },
});

export const services = list("Services", "There is none. Submit a file with `kind: service`.", {
  Service: name,
  State: state,
  Serving: (service) =>
    h("span.progress", meter(service.replicas.running / service.replicas.total), serving(service)),
  "~Revision": (service) => service.revision,
  "~Owner": (service) => service.owner,
});

export const schedules = list("Schedules", "There is none. Submit a job that has a `schedule`.", {
  Name: name,
  State: state,
  "~When": ({ template }) => (template.cron ? h("code", template.cron) : "when triggered"),
  "Next run": ({ template }) => when(template.next_runs[0]),
  "~Last run": ({ template }) => template.last_run && jobLink(template.last_run),
  "~Owner": (parent) => parent.owner,
});

function buttons(parent) {
  const path = `/v1/standing/${parent.id}`;
  const order = (verb, route, question) =>
    action(verb, (body) => post(`${path}/${route}`, body), question);
  const remove = async () => {
    await send("DELETE", path);
    location.hash = `#/${sectionOf(parent)}`;
  };
  const trigger = async () => {
    location.hash = `#/jobs/${(await post(`${path}/trigger`)).id}`;
  };
  const number = (name, label, value) => [{ name, label, value, type: "number" }];
  const stepwise = [{ name: "incremental", type: "checkbox", label: "A step at a time" }];
  const ofService = () => [
    parent.reason === "canary" && order("Promote", "promote"),
    parent.reason === "crash_loop" && order("Retry", "retry"),
    underWay(parent.service) && order("Cancel", "cancel", { title: "Cancel what is under way?" }),
    order("Bounce", "bounce", {
      title: `Replace the instances of ${parent.name}?`,
      fields: stepwise,
    }),
    order("Scale", "scale", {
      title: `Scale ${parent.name}`,
      fields: number("replicas", "Instances", parent.replicas.total),
    }),
    parent.service.revisions.length > 1 &&
      order("Roll back", "rollback", {
        title: `Roll ${parent.name} back`,
        fields: number("to", "Revision, or none for the last that ran"),
      }),
  ];
  return [
    parent.service ? ofService() : action("Run now", trigger),
    parent.state === "suspended"
      ? order("Resume", "resume")
      : parent.kind !== "template" &&
        order("Suspend", "suspend", { title: `Suspend ${parent.name}?` }),
    action("Remove", remove, { title: `Remove ${parent.name}?` }),
  ];
}

function operationCard(parent) {
  const { operation, instances } = parent.service;
  const isNew = (instance) =>
    operation.revision
      ? instance.revision === operation.revision
      : time(instance.started_at) >= time(operation.started_at);
  const ready = instances.filter(
    (instance) => instance.state === "ready" && isNew(instance),
  ).length;
  const title = operation.revision ? `Deploy of revision ${operation.revision}` : "Bounce";
  const progress = [
    meter(ready / parent.replicas.total),
    `${plural(ready, "new instance")} of ${parent.replicas.total} ready`,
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

function serviceCards(parent) {
  const { operation, instances, revisions, failures } = parent.service;
  const failure = (failed) =>
    h("div.notice.bad", jobLink(failed.job, `Instance ${failed.index}`), `: ${failed.message}`);
  const instanceColumns = {
    Index: (instance) => instance.index,
    State: (instance) => badge(instance.state),
    Job: (instance) => jobLink(instance.job),
    Revision: (instance) => instance.revision,
    "~Node": (instance) => instance.node,
    "~Address": (instance) => instance.address && h("code", instance.address),
    "~Started": (instance) => when(instance.started_at),
  };
  const revisionColumns = {
    Revision: (revision) => [
      revision.number,
      revision.copy_of && h("span.remark", ` a copy of ${revision.copy_of}`),
    ],
    Outcome: (revision) => badge(revision.outcome ?? "running"),
    By: (revision) => revision.by,
    Made: (revision) => when(revision.created_at),
  };
  return [
    failures.map(failure),
    operation && operationCard(parent),
    card(
      "Instances",
      instances.length
        ? table(instances, (instance) => instance.job, instanceColumns)
        : empty("None runs."),
    ),
    card(
      "Revisions",
      table(revisions.toReversed(), (revision) => revision.number, revisionColumns),
    ),
  ];
}

const nextRuns = ({ next_runs }) =>
  next_runs.length > 0 &&
  card(
    "Next runs",
    table(next_runs, (at) => at, { "Your time": date, "": relative }),
  );

export function parentPage({ id }) {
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
    show: ([parent, events], me) => [
      heading([parent.name, state(parent)], owns(me, parent) && buttons(parent)),
      facts({
        Owner: parent.owner,
        Queue: parent.queue,
        Revision: parent.revision,
        Serving: parent.service && serving(parent),
        Cron: parent.template?.cron && h("code", parent.template.cron),
        "Time zone": parent.template?.time_zone,
        "Last run": parent.template?.last_run && jobLink(parent.template.last_run),
      }),
      parent.service &&
        parent.message &&
        !underWay(parent.service) &&
        h("div.notice", h("p", prose(parent.message))),
      parent.service ? serviceCards(parent) : nextRuns(parent.template),
      card("Events", eventList(events)),
    ],
  };
  return page;
}
