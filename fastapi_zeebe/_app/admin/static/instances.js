// The list of the embedded engine's instances: of the chosen process, or of all that a search finds.

import { call, withQuery } from "./api.js";
import { button, byId, element, keyedList, moment, optionList, setNote, setPill, setText } from "./dom.js";
import { go, place, refreshNow, remember } from "./place.js";

export const TONES = { active: "busy", incident: "bad", completed: "good", terminated: "" };
const PAGE_SIZE = 20;

const filter = byId("instance-filter");
const search = byId("instance-search");
const showFilters = optionList(filter);
const showRows = keyedList(byId("instance-list"), (instance) => instance.key, makeRow);
let shown;

// `before` lists where each page after the first begins, so that "Newer" can go back by one.
const pageStarts = () => (place().before ?? "").split(".").filter(Boolean);

filter.addEventListener("change", () => go({ state: filter.value, before: "", instance: "" }));
search.addEventListener("input", () => {
  remember({ search: search.value, before: "", ...(search.value && { instance: "", state: "" }) });
  refreshNow();
});
byId("older").addEventListener("click", () => go({ before: [...new Set([...pageStarts(), shown.page.next])].join(".") }));
byId("newer").addEventListener("click", () => go({ before: pageStarts().slice(0, -1).join(".") }));

export function readInstances(model) {
  const { state, search: text } = place();
  const query = { process_id: !text && model.process_id, search: text, before: pageStarts().at(-1), limit: PAGE_SIZE };
  return call(withQuery("instances", { ...query, state: Object.hasOwn(TONES, state) && state }));
}

export function showInstances(page, instance, model) {
  const { counts, instances, next } = page;
  const { state = "", search: text = "" } = place();
  shown = { page, instance, model };
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const option = (value, count = 0) => [value, `${value || "all"} (${count.toLocaleString()})`];
  showFilters([option("", total), ...Object.keys(TONES).map((name) => option(name, counts[name]))]);
  if (filter.value !== state) filter.value = state;
  if (search.value !== text) search.value = text;
  showRows(instances);
  setNote(byId("instance-note"), instances.length ? "" : text ? "No instance has this key or business id." : "No instances to show.");
  byId("pager").hidden = !next && pageStarts().length === 0;
  byId("newer").disabled = pageStarts().length === 0;
  byId("older").disabled = !next;
  setText(byId("page-number"), `Page ${pageStarts().length + 1}`);
}

function makeRow({ key, started }) {
  const pill = element("span");
  const name = element("code");
  const where = element("span", { class: "summary" });
  const time = element("span", { class: "quiet" }, started && moment(started));
  const row = button([pill, name, where, time], () => go({ instance: key }));
  function update({ state, business_id, process_id, version, model_key, active_elements }) {
    const { instance, model } = shown;
    const other = process_id !== model.process_id ? process_id : model_key !== model.key && `version ${version}`;
    setPill(pill, state, TONES[state]);
    setText(name, business_id ?? `…${key.slice(-8)}`);
    name.title = business_id ?? key;
    setText(where, [other, ...active_elements.map((id) => model.names.get(id) ?? id)].filter(Boolean).join(", "));
    row.setAttribute("aria-current", key === instance?.key);
  }
  return { node: element("li", {}, row), update };
}
