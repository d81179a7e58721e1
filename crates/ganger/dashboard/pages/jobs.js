// The list of jobs. A filter that few jobs pass is tried on a window of ids at a time, so that no
// request grows with the history.

import { get, query } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { card, empty, heading, isFinal, jobTable, prose } from "../parts.js";

const PAGE = 50;
const WINDOW = 5000;
const LIVE = ["pending", "running", "suspended", "finishing"];
const STATES = [...LIVE, "succeeded", "failed", "cancelled"];

export function jobs({ search, refresh, draw, leave }) {
  const filter = Object.fromEntries(
    ["search", "state", "queue"].map((name) => [name, search.get(name)]),
  );
  let before = Number(search.get("before")) || null;
  /** What lies behind the first window is looked for once, and not on every refresh. */
  let older = null;
  let typing;

  const look = (top, floor) => {
    const after = floor ?? (LIVE.includes(filter.state) ? 0 : Math.max(0, top - 1 - WINDOW));
    const found = get("/v1/jobs", { ...filter, before: top, after, limit: PAGE + 1 });
    return found.then((jobs) => ({ jobs, after }));
  };
  const lookFurther = async (own, wanted) => {
    while (older === own && !leave.aborted && own.after > 0 && own.jobs.length < wanted) {
      const { jobs, after } = await look(own.after + 1);
      Object.assign(own, { jobs: [...own.jobs, ...jobs], after });
      draw();
    }
  };
  const change = (name, value) => {
    [filter[name], before, older] = [value, null, null];
    history.replaceState(null, "", `#/jobs${query(filter)}`);
    refresh();
  };
  const choice = (name, values) => {
    const onchange = (event) => change(name, event.target.value);
    const option = (value) => h("option", { value, selected: value === filter[name] }, value);
    const any = h("option", { value: "" }, `Any ${name}`);
    return h("select", { "aria-label": name, onchange }, any, values.map(option));
  };
  const oninput = (event) => {
    clearTimeout(typing);
    typing = setTimeout(() => leave.aborted || change("search", event.target.value), 150);
  };

  const load = async () => {
    const asked = query(filter);
    const [newest, queues] = await Promise.all([get("/v1/jobs", { limit: 1 }), get("/v1/queues")]);
    const recent = await look(before ?? Number(newest[0]?.id ?? 0) + 1, older?.below);
    if (asked === query(filter) && !older) {
      older = { jobs: [], after: recent.after, below: recent.after };
      lookFurther(older, PAGE + 1 - recent.jobs.length).catch(() => {
        older = null;
      });
    }
    const stillLive = (older?.jobs ?? []).slice(0, PAGE).filter((job) => !isFinal(job));
    const renew = async (job) => Object.assign(job, await get(`/v1/jobs/${job.id}`, { tasks: 0 }));
    await Promise.allSettled(stillLive.map(renew));
    return { recent: recent.jobs, queues, isNew: !newest.length };
  };

  const show = ({ recent, queues, isNew }) => {
    const found = [...recent, ...(older?.jobs ?? [])];
    const page = found.slice(0, PAGE);
    const isLooking = found.length <= PAGE && older?.after > 0;
    const link = (text, before) =>
      h("a.button", { href: `#/jobs${query({ ...filter, before })}` }, text);
    const nothing = isNew
      ? "No job has been submitted. Try `ganger run -- echo hello`."
      : "No job matches.";
    const label = "Search names, owners and labels";
    const box = {
      type: "search",
      placeholder: label,
      "aria-label": label,
      value: search.get("search"),
    };
    return [
      heading(
        "Jobs",
        h("input", { ...box, oninput }),
        choice("state", STATES),
        choice(
          "queue",
          queues.map((queue) => queue.name),
        ),
      ),
      card(
        before ? `Before job ${before}` : "Newest first",
        [
          page.length ? jobTable(page) : !isLooking && empty(prose(nothing)),
          isLooking && empty(`Searching further back, at job ${count(older.after)}…`),
        ],
        before && link("Newest", null),
        found.length > PAGE && link("Older", page.at(-1).id),
      ),
    ];
  };
  return { title: "Jobs", load, show };
}
