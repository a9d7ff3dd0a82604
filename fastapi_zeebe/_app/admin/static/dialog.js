// The dialog in which the reader sees facts, fills in a form and acts.

import { button, byId, definitions, element, setNote } from "./dom.js";
import { refreshNow } from "./place.js";
import { toast } from "./toast.js";

const dialog = byId("dialog");

/**
 * Each of `fields` has a `name`, a `label` and a `value`, and is a text area if it is `json`. `send` gets their values
 * and gives the server's answer. Without it, there is nothing to do but close. A refusal keeps what was typed.
 */
export function openDialog({ title, facts = [], extra, fields = [], action, send }) {
  const problem = element("p", { class: "bad", role: "alert", hidden: "" });
  const close = button("Close", () => dialog.close(), { class: "far" });
  const submit = send && element("button", { class: "primary" }, action);
  const inputs = send ? fields.map(input) : [];
  const buttons = element("div", { class: "line" }, close, submit);
  const form = element("form", {}, element("h2", { id: "dialog-title" }, title), definitions(facts), extra, inputs, problem, buttons);

  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) submit?.click();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      toast((await send(Object.fromEntries(new FormData(form)))).detail, "good");
      dialog.close();
    } catch (error) {
      setNote(problem, error.refused ? error.message : `Outcome unknown. ${error.message}.`);
    }
    submit.disabled = false;
    refreshNow();
  });
  dialog.replaceChildren(form);
  dialog.showModal();
}

function input({ name, label, value = "", json, ...attributes }) {
  const rows = Math.min(Math.max(value.split("\n").length + 1, 4), 16);
  const field = element(json ? "textarea" : "input", { name, spellcheck: false, autocomplete: "off", ...(json && { rows }), ...attributes });
  field.value = value;
  return element("label", {}, label, field);
}
