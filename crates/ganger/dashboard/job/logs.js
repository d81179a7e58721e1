// A job's output as it is written, and a search of all of it.

import { stream } from "../api.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { card, empty } from "../parts.js";

const MOST_LINES = 1000;
const LONGEST_LINE = 4000;
const DRAW_PAUSE = 100;
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what is to be found
const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f]/g;

/** A progress bar redraws its line, of which the last state is wanted. */
const plain = (line) => line.replace(/\r+$/, "").split("\r").at(-1).replace(ESCAPES, "");

const textOf = ({ text, base64 }) =>
  text ?? new TextDecoder().decode(Uint8Array.from(atob(base64), (char) => char.charCodeAt(0)));

function marked(text, needle) {
  const at = needle ? text.toLowerCase().indexOf(needle) : -1;
  if (at < 0) return text;
  const end = at + needle.length;
  return [text.slice(0, at), h("mark", text.slice(at, end)), marked(text.slice(end), needle)];
}

/** Keeps the last lines that match, however long the log is. */
function reading(needle) {
  const unfinished = new Map();
  const matches = (line) => line.text.toLowerCase().includes(needle);
  const output = {
    lines: [],
    total: 0,
    next: null,
    isOpen: false,
    isWhole: false,
    stop: new AbortController(),
  };
  const add = (chunk) => {
    const source = `${chunk.task}${chunk.replicas > 1 ? `[${chunk.index}]` : ""}${chunk.attempt > 1 ? ` #${chunk.attempt}` : ""}`;
    const id = `${source} ${chunk.stream}`;
    const texts = ((unfinished.get(id)?.raw ?? "") + textOf(chunk)).split("\n");
    const line = (text) => ({ source, text: plain(text).slice(0, LONGEST_LINE) });
    const raw = texts.pop().slice(-LONGEST_LINE);
    if (raw) unfinished.set(id, { ...line(raw), raw, key: id });
    else unfinished.delete(id);
    for (const found of texts.map(line).filter(matches))
      output.lines.push({ ...found, key: output.total++ });
    output.lines.splice(0, output.lines.length - MOST_LINES);
    output.next = chunk.next;
  };
  const shown = () =>
    [...output.lines, ...[...unfinished.values()].filter(matches)].slice(-MOST_LINES);
  return Object.assign(output, { add, shown });
}

export function logs({ id, leave, draw }) {
  let part = { task: undefined, index: undefined };
  let [needle, run, isDrawDue] = ["", 0, false];
  let current = reading(needle);

  // A browser has only six connections for all of our tabs.
  document.addEventListener("visibilitychange", () => current.stop.abort(), { signal: leave });

  function drawSoon() {
    if (isDrawDue) return;
    isDrawDue = true;
    setTimeout(() => {
      isDrawDue = false;
      draw();
    }, DRAW_PAUSE);
  }

  /** A stream that breaks is taken up again at the page's next refresh. */
  async function read() {
    const own = current;
    if (own.isOpen || own.isWhole || document.hidden) return;
    [own.isOpen, own.stop] = [true, new AbortController()];
    const fields = { ...part, all: true, follow: true, from: own.next };
    try {
      for await (const batch of stream(
        `/v1/jobs/${id}/logs`,
        fields,
        AbortSignal.any([leave, own.stop.signal]),
      )) {
        for (const { chunk } of batch) if (chunk) own.add(chunk);
        own.isWhole = batch.some((item) => item.end);
        drawSoon();
      }
    } catch {
      own.isWhole = false;
    }
    own.isOpen = false;
  }

  function restart() {
    current.stop.abort();
    current = reading(needle);
    read();
  }

  function choose(task, index) {
    part = { task, index };
    restart();
    document.querySelector("#output")?.scrollIntoView({ block: "center" });
  }

  function follow(job) {
    if (job.run !== run) restart();
    run = job.run;
    read();
  }

  function show(job, mayRead) {
    if (!mayRead) return card("Output", empty(`Only ${job.owner} and admins can read it.`));
    const lines = current.shown();
    const line = ({ key, source, text }) =>
      h("div", { key }, job.replicas.total + job.run > 2 && h("b", source), marked(text, needle));
    const nothing = needle
      ? "No line matches."
      : current.isWhole
        ? "There is no output."
        : "No output yet.";
    const oninput = (event) => {
      needle = event.target.value.toLowerCase();
      restart();
    };
    const only = part.task && `${part.task}${part.index == null ? "" : `[${part.index}]`}`;
    const isCut = current.total > MOST_LINES;
    return card(
      "Output",
      h(
        "div",
        { id: "output" },
        lines.length
          ? h(
              "div.log",
              { tabindex: 0, role: "log", "aria-live": "off" },
              h("div", lines.map(line)),
            )
          : empty(nothing),
      ),
      h(
        "span.remark",
        isCut
          ? `The last ${count(MOST_LINES)} of ${plural(current.total, "line")}`
          : plural(lines.length, "line"),
      ),
      only &&
        h(
          "button",
          { key: "only", type: "button", title: "Show all tasks", onclick: () => choose() },
          `${only} ✕`,
        ),
      h("input", {
        key: "search",
        type: "search",
        placeholder: "Search the output",
        "aria-label": "Search the output",
        oninput,
      }),
    );
  }
  return { follow, choose, show };
}
