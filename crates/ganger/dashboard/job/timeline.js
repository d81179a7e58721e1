// When each attempt ran. Attempts of a task that do not overlap share a lane.

import { h } from "../dom.js";
import { clock, duration, time } from "../format.js";
import { card } from "../parts.js";

const MOST_LANES = 16;

function lanesOf(attempts) {
  const lanes = [];
  for (const attempt of attempts) {
    const free = lanes.find((lane) => lane.at(-1).end <= attempt.start);
    if (free || lanes.length === MOST_LANES) (free ?? lanes.at(-1)).push(attempt);
    else lanes.push([attempt]);
  }
  return lanes;
}

export function timeline(job, past, running) {
  const all = [...past, ...running.map((replica) => ({ ...replica, number: replica.attempts }))]
    .filter((attempt) => attempt.started_at)
    .map((attempt) => ({
      ...attempt,
      start: time(attempt.started_at),
      end: time(attempt.started_at) + attempt.duration_seconds * 1000,
    }))
    .sort((a, b) => a.start - b.start);
  if (!all.length) return null;
  const from = all[0].start;
  const span = Math.max(1, ...all.map((attempt) => attempt.end - from));
  const bar = (attempt) =>
    h("i", {
      "data-state": attempt.state,
      style: `left:${((attempt.start - from) / span) * 100}%;width:${((attempt.end - attempt.start) / span) * 100}%`,
      title: `${attempt.task}[${attempt.index}], attempt ${attempt.number}: ${attempt.message ?? attempt.state}, ${duration(attempt.duration_seconds)}`,
    });
  const row = ({ name }) => {
    const own = all.filter((attempt) => attempt.task === name);
    const lanes = lanesOf(own).map((lane) => h("div.lane", lane.map(bar)));
    const drawing = {
      role: "img",
      "aria-label": `${own.length} attempts`,
      class: lanes.length > 3 && "thin",
    };
    return (
      own.length > 0 && h("div.track", { key: name }, h("span", name), h("div", drawing, lanes))
    );
  };
  const axis = h("div.axis", h("span", clock(from)), h("span", `+${duration(span / 1000)}`));
  return card("Attempts", [job.tasks.map(row), h("div.track", { key: "" }, h("span"), axis)]);
}
