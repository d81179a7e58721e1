// An array's replicas, one small cell each.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { card, STATES } from "../parts.js";

const PAGE = 2000;
const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -100, PageDown: 100 };

const arraysOf = (job) => job.tasks.filter((task) => task.replicas.total > 1);

const describe = (replica) =>
  [`${replica.task}[${replica.index}]`, replica.item, replica.state, replica.message]
    .filter(Boolean)
    .join(" · ");

export function grid({ id, refresh, draw }) {
  let [task, state, from, cursor] = [null, null, null, 0];
  const turnTo = (...wanted) => {
    [[task, state, from], cursor] = [wanted, 0];
    refresh();
  };

  function load(job) {
    task ??= arraysOf(job).sort((a, b) => b.replicas.total - a.replicas.total)[0]?.name;
    return task && get(`/v1/jobs/${id}/replicas`, { task, state, from, limit: PAGE });
  }

  function show(job, { replicas, next }, choose) {
    const chosen = replicas[cursor];
    const onkeydown = (event) => {
      if (event.key === "Enter" && chosen) choose(task, chosen.index);
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      cursor = Math.max(0, Math.min(replicas.length - 1, cursor + STEPS[event.key]));
      draw();
    };
    const cell = (replica, at) => {
      const onclick = () => {
        cursor = at;
        choose(replica.task, replica.index);
      };
      return h("i", {
        "data-state": replica.state,
        class: at === cursor && "chosen",
        title: describe(replica),
        onclick,
      });
    };
    const counts = job.tasks.find((other) => other.name === task)?.replicas ?? {};
    const legend = (name) => {
      const onclick = () => turnTo(task, name === state ? null : name, null);
      const toggle = {
        key: name,
        type: "button",
        "data-state": name,
        "aria-pressed": String(name === state),
        onclick,
      };
      return (
        (counts[name] > 0 || name === state) &&
        h("button.badge", toggle, `${count(counts[name])} ${name}`)
      );
    };
    const option = ({ name }) => h("option", { selected: name === task }, name);
    const pick = {
      "aria-label": "Array",
      onchange: (event) => turnTo(event.target.value, null, null),
    };
    const pager = (text, to) =>
      h("button", { key: text, type: "button", onclick: () => turnTo(task, state, to) }, text);
    const label = "Replicas. Left and right choose one, and Enter shows its output";
    return card(
      "Replicas",
      [
        h(
          "div.grid",
          { tabindex: 0, role: "group", "aria-label": label, onkeydown },
          replicas.map(cell),
        ),
        h("p.remark", chosen ? describe(chosen) : "No replica is in that state."),
      ],
      STATES.map(legend),
      h("select", { key: "array", ...pick }, arraysOf(job).map(option)),
      from && pager("First", null),
      next && pager(`Next ${count(PAGE)}`, next),
    );
  }
  return { load, show };
}
