// The embedded engine's instances of the chosen model, and the path of one of them.

import { call } from "./api.js";
import { markElements } from "./diagram.js";
import { byId, changeDetector, element, keyedList, optionList, setNote, setPill, setText } from "./dom.js";

const TONES = { active: "busy", incident: "bad", completed: "good", terminated: "" };

const filter = byId("instance-filter");
const showFilters = optionList(filter);
const showRows = keyedList(byId("instance-list"), (instance) => instance.key, makeRow);
const detailChanged = changeDetector();
let model;
let chosen = null; // Until the reader chooses one, the newest is shown.
let shownKey = null;
let latestRefresh = 0;

const nameOf = (id) => model.names.get(id) ?? id;
const refreshNow = () => refreshInstances(model).catch((error) => setNote(byId("instance-note"), `${error.message}.`));

filter.addEventListener("change", () => {
  chosen = null;
  refreshNow();
});

export async function refreshInstances(current) {
  if (current !== model) chosen = null;
  model = current;
  const thisRefresh = ++latestRefresh;
  const query = new URLSearchParams({ model_key: model.key, ...(filter.value && { state: filter.value }) });
  const { counts, instances } = await call(`instances?${query}`);
  const key = chosen ?? instances[0]?.key;
  const detail = key ? await call(`instances/${key}`) : null;
  if (thisRefresh !== latestRefresh) return;

  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  showFilters([["", `all (${total})`], ...Object.keys(TONES).map((state) => [state, `${state} (${counts[state] ?? 0})`])]);
  shownKey = key;
  showRows(instances);
  const matching = filter.value ? (counts[filter.value] ?? 0) : total;
  const cut = matching > instances.length ? `The newest ${instances.length} of ${matching}.` : "";
  setNote(byId("instance-note"), matching ? cut : "No instances to show.");
  if (detailChanged(detail)) showDetail(detail);
}

function makeRow({ key, business_id, started }) {
  const name = business_id ?? key;
  const pill = element("span");
  const place = element("span", { class: "summary" });
  const time = element("span", { class: "quiet" }, started && new Date(started).toLocaleTimeString());
  const button = element("button", {}, pill, element("code", { title: name }, name), place, time);
  button.addEventListener("click", () => {
    chosen = key;
    refreshNow();
  });
  function update(instance) {
    setPill(pill, instance.state, TONES[instance.state]);
    setText(place, instance.active_elements.map(nameOf).join(", "));
    button.setAttribute("aria-current", key === shownKey);
  }
  return { node: element("li", {}, button), update };
}

function showDetail(instance) {
  if (!instance) {
    markElements([]);
    return byId("instance").replaceChildren();
  }
  const stuck = instance.incidents.filter((each) => each.active).map((each) => each.element_id);
  const marked = (ids, name) => ids.map((id) => [id, name]);
  markElements([...marked(instance.visited, "visited"), ...marked(instance.active_elements, "current"), ...marked(stuck, "stuck")]);

  const toneOf = (id) => (stuck.includes(id) ? "bad" : instance.active_elements.includes(id) ? "busy" : "");
  const steps = instance.path.map((id) => element("li", { class: toneOf(id) }, nameOf(id)));
  const skipped = instance.steps - steps.length;
  const variables = Object.entries(instance.variables).flatMap(([name, value]) => [
    element("dt", {}, name),
    element("dd", {}, element("code", {}, value)),
  ]);
  byId("instance").replaceChildren(
    element("h3", {}, "Instance ", element("code", {}, instance.key)),
    ...instance.incidents.map(incidentBox),
    element("h4", {}, skipped ? `Path, after ${skipped} earlier steps` : "Path"),
    element("ol", { class: "path" }, steps),
    element("h4", {}, "Variables"),
    variables.length ? element("dl", {}, variables) : element("p", { class: "quiet" }, "None"),
  );
}

function incidentBox({ element_id, error_type, message, active }) {
  const title = element("strong", {}, `${active ? "Incident" : "Resolved incident"} at ${nameOf(element_id)} `);
  const kind = element("code", {}, error_type);
  return element("div", { class: active ? "incident bad" : "incident" }, title, kind, element("p", {}, message));
}
