// Chooses the page for the address, and keeps it up to date while it can be seen.
//
// A page is a function of its place that gives `{title, load, show}`. `load` fetches, and `show`
// describes the result. `leave` aborts when the address changes.

import { get, takeKey } from "./api.js";
import { h, patch } from "./dom.js";
import { job } from "./pages/job.js";
import { jobs } from "./pages/jobs.js";
import { nodes } from "./pages/nodes.js";
import { overview } from "./pages/overview.js";
import { parentPage, schedules, services } from "./pages/parents.js";
import { submit } from "./pages/submit.js";
import { prose } from "./parts.js";

const PAUSE = 1000;
const LISTS = { overview, jobs, services, schedules, nodes, submit };
const SINGLES = { jobs: job, services: parentPage, schedules: parentPage };
const TROUBLES = {
  unauthenticated: "This tab is not signed in",
  not_found: "Not found",
  unavailable: "The server cannot be reached",
};

const main = document.querySelector("main");
let visit;

function setTheme(theme) {
  if (theme) localStorage.setItem("theme", theme);
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme((localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark");
}

function showBar(section, me) {
  const link = (name) =>
    h("a", { href: `#/${name}`, "aria-current": name === section && "page" }, name);
  const names = Object.keys(LISTS).filter((name) => name !== "submit" || me?.role !== "viewer");
  const theme = { type: "button", onclick: switchTheme, "aria-label": "Switch light and dark" };
  patch(document.getElementById("bar"), [
    h("a.brand", { href: "#/" }, h("img", { src: "icon.svg", alt: "" }), "Ganger"),
    h("nav", { "aria-label": "Sections" }, names.map(link)),
    h("span.remark", me && `${me.name} · ${me.role}`),
    h("button.plain", theme, "◐"),
  ]);
}

function trouble({ kind, message }, hasData) {
  const title = h("h2", TROUBLES[kind] ?? "That did not work");
  const more = hasData && h("p.remark", "What is shown below may be out of date.");
  return h(
    "div.notice.bad",
    { key: "trouble", role: "alert" },
    title,
    h("p", prose(message)),
    more,
  );
}

function nowhere() {
  const load = () => Promise.reject({ kind: "not_found", message: "There is no such page." });
  return { title: "Not found", load, show: () => [] };
}

function go() {
  takeKey();
  visit?.abort();
  visit = new AbortController();
  const leave = visit.signal;
  const [path, search] = location.hash.slice(2).split("?");
  const [section, id] = (path || "overview").split("/");
  let [me, data, error, timer, turn] = [undefined, undefined, undefined, undefined, 0];

  const draw = () => {
    if (leave.aborted) return;
    const content = data && h("div.page", { key: leave }, page.show(data, me));
    patch(main, [error && trouble(error, Boolean(data)), content]);
  };
  const refresh = async () => {
    const own = ++turn;
    clearTimeout(timer);
    try {
      me ??= await get("/v1/identity");
      const fresh = await page.load(me);
      if (own === turn) [data, error] = [fresh, undefined];
    } catch (cause) {
      error = cause;
      if (cause.kind === "not_found") data = undefined;
    }
    if (own !== turn || leave.aborted) return;
    if (!document.hidden) timer = setTimeout(refresh, PAUSE);
    showBar(section, me);
    document.title = `${page.title} · Ganger`;
    draw();
  };
  const pages = new Map(Object.entries(id ? SINGLES : LISTS));
  /** @type {Function} */
  const make = (id && !/^\d+$/.test(id) ? null : pages.get(section)) ?? nowhere;
  /** @type {{title: string, load: Function, show: Function}} */
  const page = make({ id, search: new URLSearchParams(search), leave, draw, refresh });
  leave.onabort = () => clearTimeout(timer);
  addEventListener("stale", refresh, { signal: leave });
  document.addEventListener("visibilitychange", refresh, { signal: leave });
  refresh();
}

addEventListener("hashchange", () => {
  go();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
setTheme();
go();
