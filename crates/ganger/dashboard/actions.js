// Buttons that change something. They are only a convenience: the server decides what is allowed.

import { h, patch } from "./dom.js";
import { prose } from "./parts.js";

export const isAdmin = (me) => me.role === "admin";
export const owns = (me, job) => isAdmin(me) || (me.role === "submitter" && me.name === job.owner);

/** One button has both verbs, and so keeps the focus. */
const TOGGLES = { Suspend: "Resume", Pause: "Resume", Close: "Open", Cordon: "Uncordon" };

let toastTimer;

export function tell(text, isBad = false) {
  const toast = document.getElementById("toast");
  patch(toast, h("p", { class: isBad && "bad" }, prose(text)));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(toast, []), isBad ? 12000 : 4000);
}

function field({ name, label, type = "text", value, hint }) {
  const input = h("input", { name, type, value, placeholder: hint, required: value != null });
  return type === "checkbox" ? h("label.check", input, label) : h("label", label, input);
}

function valueIn(input) {
  if (input.type === "checkbox") return input.checked;
  if (input.value === "") return undefined;
  return input.type === "number" ? Number(input.value) : input.value;
}

/** Gives the fields' values by name, or null if the user thinks better of it. */
function ask(verb, { title, text = "", fields = [] }) {
  const dialog = document.querySelector("dialog");
  const back = h("button", { type: "button", onclick: () => dialog.close() }, "Back");
  const buttons = h("div.tools", back, h("button.primary", { value: "yes" }, verb));
  const words = [h("h2", { id: "question-title" }, title), h("p", prose(text))];
  dialog.replaceChildren();
  patch(dialog, h("form", { method: "dialog" }, words, fields.map(field), buttons));
  dialog.returnValue = "";
  dialog.showModal();
  const values = () =>
    Object.fromEntries(
      [...dialog.querySelectorAll("input")].map((input) => [input.name, valueIn(input)]),
    );
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? values() : null);
  });
}

/** With a `question`, it is asked first, and `perform` gets the answers. */
export function action(verb, perform, question) {
  const onclick = async () => {
    const answers = question ? await ask(verb, question) : {};
    if (!answers) return;
    try {
      await perform(answers);
      tell(`${verb}: accepted`);
    } catch (error) {
      tell(error.message.replace(/ at line 1 column \d+$/, ""), true);
    }
    dispatchEvent(new Event("stale"));
  };
  return h("button", { key: TOGGLES[verb] ?? verb, type: "button", onclick }, verb);
}
