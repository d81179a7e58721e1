// One job.

import { action, owns } from "../actions.js";
import { get, post, send, stream } from "../api.js";
import { h } from "../dom.js";
import { bytes, duration, relative, took } from "../format.js";
import { graph } from "../job/graph.js";
import { grid } from "../job/grid.js";
import { logs } from "../job/logs.js";
import { timeline } from "../job/timeline.js";
import {
  badge,
  card,
  eventList,
  facts,
  heading,
  isFinal,
  progress,
  prose,
  table,
  when,
} from "../parts.js";

const MOST_TASKS = 200;
const MOST_ATTEMPTS = 500;
const LONGEST_FILE = 200_000;

function buttons(job, task) {
  const path = `/v1/jobs/${job.id}`;
  const what = task ? `task ${task}` : job.name;
  if (isFinal(job)) {
    const remove = async () => {
      await send("DELETE", path);
      location.hash = "#/jobs";
    };
    return [
      job.state !== "succeeded" && action("Retry", () => post(`${path}/retry`, { task })),
      !task &&
        action("Remove", remove, {
          title: `Remove ${what}?`,
          text: "Its logs and outputs go too.",
        }),
    ];
  }
  const cancel = action("Cancel", (answers) => post(`${path}/cancel`, { task, ...answers }), {
    title: `Cancel ${what}?`,
    fields: [{ name: "force", type: "checkbox", label: "Kill at once, and skip clean-up" }],
  });
  const update = action("Update", (answers) => post(`${path}/update`, answers), {
    title: `Update ${what}`,
    text: "What is left empty stays as it is.",
    fields: [
      { name: "priority", type: "number", label: "Priority", hint: job.priority },
      { name: "queue", label: "Queue", hint: job.queue },
      { name: "timeout", label: "Timeout", hint: "such as 2h" },
      { name: "parallelism", type: "number", label: "Parallelism" },
    ],
  });
  const verb = job.state === "suspended" ? "Resume" : "Suspend";
  return task || job.kind === "instance"
    ? cancel
    : [action(verb, () => post(`${path}/${verb.toLowerCase()}`)), update, cancel];
}

function reason(job, why) {
  if (!job.message || job.state === "succeeded") return null;
  const start = why?.estimated_start && `, and may start ${relative(why.estimated_start)}`;
  const lastLines = job.failures.find((failure) => !failure.tolerated)?.last_lines.join("\n");
  return h(
    "div.notice",
    { key: "why", class: job.state === "failed" && "bad" },
    h("p", prose(job.message)),
    why?.place_in_line && h("p.remark", `It is number ${why.place_in_line} in line${start ?? ""}.`),
    lastLines && h("pre", lastLines),
  );
}

function taskTable({ job, attempts }, me) {
  const total = (task, field, join) => {
    const known = attempts.filter(
      (attempt) => attempt.task === task.name && attempt[field] != null,
    );
    return known.length ? known.map((attempt) => attempt[field]).reduce(join) : null;
  };
  const memory = (task) => total(task, "peak_memory_bytes", (a, b) => Math.max(a, b));
  const canAct = (task) =>
    (isFinal(job) ? ["failed", "cancelled"] : ["pending", "running"]).includes(task.state);
  const shown = table(job.tasks, (task) => task.name, {
    Task: (task) => [task.name, task.message && h("div.remark", prose(task.message))],
    State: (task) => badge(task.state),
    "~Replicas": (task) => progress(task.replicas),
    Time: took,
    "~CPU time": (task) => duration(total(task, "cpu_seconds", (a, b) => a + b)),
    "~Peak memory": (task) => memory(task) != null && bytes(memory(task)),
    "~": (task) => owns(me, job) && job.task_count > 1 && canAct(task) && buttons(job, task.name),
  });
  const remarks = [
    job.task_count > MOST_TASKS && `${MOST_TASKS} of ${job.task_count} tasks are shown.`,
    attempts.length === MOST_ATTEMPTS &&
      `CPU time, memory and the timeline are of the first ${MOST_ATTEMPTS} attempts.`,
  ];
  return [shown, remarks.map((remark) => remark && h("p.remark", remark))];
}

export function job(place) {
  const { id, leave, draw } = place;
  const path = `/v1/jobs/${id}`;
  const [output, replicas] = [logs(place), grid(place)];
  let [events, file] = [[], null];

  const readEvents = async () => {
    for await (const batch of stream("/v1/events", { job: id, after: events.at(-1)?.seq }, leave)) {
      events = [...events, ...batch.filter((event) => !(event.seq <= events.at(-1)?.seq))].slice(
        -200,
      );
    }
  };
  const readFile = async () => {
    file ??= await get(`/ui/files/${id}`).catch((error) => error.message);
    draw();
  };

  const page = {
    title: `Job ${id}`,
    async load(me) {
      const job = await get(path, { tasks: MOST_TASKS });
      page.title = `${job.name} (${job.state})`;
      if (owns(me, job)) output.follow(job);
      const [why, attempts, running, cells] = await Promise.all([
        job.state === "pending" ? get(`${path}/why`) : null,
        get(`${path}/attempts`, { limit: MOST_ATTEMPTS }),
        get(`${path}/replicas`, { state: "running", limit: 100 }),
        replicas.load(job),
        readEvents(),
      ]);
      return { job, why, attempts, running: running.replicas, cells };
    },
    show({ job, why, attempts, running, cells }, me) {
      const labels = Object.entries(job.labels).map(([name, value]) =>
        h("code", `${name}=${value}`),
      );
      const maker = `#/${job.kind === "instance" ? "services" : "schedules"}/${job.made_by}`;
      const source = h(
        "details",
        { ontoggle: readFile },
        h("summary", "As the server has it"),
        h("pre", file?.slice(0, LONGEST_FILE)),
      );
      return [
        heading([h("span.id", job.id), job.name, badge(job.state)], owns(me, job) && buttons(job)),
        facts({
          Owner: job.owner,
          Queue: job.queue,
          Priority: String(job.priority),
          Submitted: when(job.submitted_at),
          Time: took(job),
          Run: job.run > 1 && job.run,
          Epoch: job.team && String(job.team.epoch),
          Replicas: progress(job.replicas),
          "Made by": job.made_by && h("a", { href: maker }, job.made_by),
          Labels: labels.length > 0 && labels,
        }),
        reason(job, why),
        job.tasks.some((task) => task.after.length) &&
          card("Graph", graph(job.tasks, output.choose)),
        card("Tasks", taskTable({ job, attempts }, me)),
        cells && replicas.show(job, cells, output.choose),
        timeline(job, attempts, running),
        output.show(job, owns(me, job)),
        card("Events", eventList(events)),
        owns(me, job) && card("File", source),
      ];
    },
  };
  return page;
}
