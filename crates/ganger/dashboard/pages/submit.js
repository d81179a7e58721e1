// Submitting a pasted file.

import { tell } from "../actions.js";
import { send } from "../api.js";
import { h } from "../dom.js";
import { heading, prose } from "../parts.js";

const EXAMPLE = `name: hello
tasks:
  greet: echo hello
  count: {run: seq 3, after: greet}`;

const ADVICE =
  "A job, a service, a schedule, a queue or a manifest. On this machine it runs in the folder, and with the environment, of `ganger ui`.";

export function submit({ draw }) {
  let [problem, isSending] = [null, false];
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    try {
      const { jobs, applied, warnings } = await send(
        "POST",
        "/ui/files",
        event.target.elements.file.value,
      );
      const done = [
        ...jobs.map((job) => `job ${job.id} submitted`),
        ...applied.map((item) => `${item.kind} ${item.name} ${item.outcome}`),
      ];
      tell([done.slice(0, 5).join(", "), ...warnings].join("\n"), warnings.length > 0);
      const made = applied.find((item) => item.id);
      const section = made?.kind === "service" ? "services" : "schedules";
      location.hash = jobs.length
        ? `#/jobs/${jobs[0].id}`
        : made
          ? `#/${section}/${made.id}`
          : "#/";
    } catch (error) {
      problem = error.message;
    }
    isSending = false;
    draw();
  };
  const text = {
    name: "file",
    rows: 16,
    placeholder: EXAMPLE,
    spellcheck: "false",
    required: true,
  };
  return {
    title: "Submit",
    load: async () => true,
    show: () => [
      heading("Submit a file"),
      h(
        "form.card",
        { onsubmit },
        h("label", h("span.remark", prose(ADVICE)), h("textarea", text)),
        h("div.tools", h("button.primary", "Submit")),
        problem && h("div.notice.bad", { role: "alert" }, h("pre", problem)),
      ),
    ],
  };
}
