// A job's tasks, each to the right of those that it waits for.

import { h } from "../dom.js";
import { count } from "../format.js";
import { scroller } from "../parts.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [156, 50, 212, 66];
const LONGEST_NAME = 17;

function layOut(tasks) {
  const boxes = new Map(tasks.map((task) => [task.name, { task, column: -1, y: 0 }]));
  const before = (box) => box.task.after.map((name) => boxes.get(name)).filter(Boolean);
  const columnOf = (box) => {
    if (box.column < 0) box.column = Math.max(-1, ...before(box).map(columnOf)) + 1;
    return box.column;
  };
  const last = Math.max(...[...boxes.values()].map(columnOf));
  for (const box of boxes.values()) {
    if (
      box.task.role === "finally" &&
      !tasks.some((other) => other.after.includes(box.task.name))
    ) {
      box.column = last + 1;
    }
  }
  const columns = [];
  for (const box of boxes.values()) columns[box.column] = [...(columns[box.column] ?? []), box];
  const rows = Math.max(...columns.filter(Boolean).map((column) => column.length));
  // Near what it waits for, so that few edges cross.
  const pull = (box) =>
    before(box).reduce((sum, earlier, _, all) => sum + earlier.y / all.length, 0);
  for (const column of columns.filter(Boolean)) {
    column.sort((a, b) => pull(a) - pull(b));
    column.forEach((box, row) => {
      box.y = (row + (rows - column.length) / 2) * DOWN;
    });
  }
  const edges = [...boxes.values()].flatMap((to) => before(to).map((from) => [from, to]));
  const [width, height] = [(columns.length - 1) * ACROSS + WIDTH, (rows - 1) * DOWN + HEIGHT];
  return { boxes: [...boxes.values()], edges, width, height };
}

function edge([from, to]) {
  const [x1, y1] = [from.column * ACROSS + WIDTH, from.y + HEIGHT / 2];
  const [x2, y2] = [to.column * ACROSS - 2, to.y + HEIGHT / 2];
  const turn = x2 - (ACROSS - WIDTH) + 2;
  const curve = `M${x1},${y1}H${turn}C${turn + 26},${y1} ${x2 - 30},${y2} ${x2},${y2}`;
  return h("path.edge", { d: `${curve}m-6,-4l6,4l-6,4` });
}

export function graph(tasks, choose) {
  const { boxes, edges, width, height } = layOut(tasks);
  const box = ({ task: { name, state, replicas }, column, y }) => {
    const done =
      replicas.total > 1 ? ` · ${count(replicas.succeeded)}/${count(replicas.total)}` : "";
    const place = { transform: `translate(${column * ACROSS},${y})`, "data-state": state };
    const onkeydown = (event) => event.key !== "Enter" || choose(name);
    return h(
      "g.task",
      { key: name, ...place, tabindex: 0, role: "button", onclick: () => choose(name), onkeydown },
      h("title", `${name}: ${state}. Show its output`),
      h("rect", { width: WIDTH, height: HEIGHT, rx: 8 }),
      h(
        "text.name",
        { x: 12, y: 21 },
        name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME - 1)}…` : name,
      ),
      h("text.state", { x: 12, y: 38 }, state + done),
    );
  };
  const frame = {
    width: width + 4,
    height: height + 4,
    viewBox: `-2 -2 ${width + 4} ${height + 4}`,
  };
  return scroller(
    "Dependency graph",
    h("svg.graph", frame, h("g", edges.map(edge)), h("g", boxes.map(box))),
  );
}
