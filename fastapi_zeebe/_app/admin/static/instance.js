// The chosen instance: its marks on the diagram, its incidents, what it waits for, its path and its variables.

import { actionOf, canAct, describeWait, openCancel, openVariable, openWait, retry, tracebackOf } from "./actions.js";
import { call } from "./api.js";
import { keepInView, markElements, onElementClick } from "./diagram.js";
import { button, byId, changeDetector, code, definitions, element, keyedList, quiet, section } from "./dom.js";
import { TONES } from "./instances.js";
import { go, linkTo } from "./place.js";

const showHead = section(byId("instance-head"), head);
const showWaits = section(byId("waits"), waits);
const showCalled = section(byId("called"), called);
const showPath = section(byId("path"), path);
const showVariables = section(byId("variables"), ([scope, values, editable]) => scope && variables("Variables", scope, values, editable));
const showIncidents = keyedList(byId("incidents"), (incident) => incident.key, () => {
  const node = element("div");
  return { node, update: section(node, incidentBox) };
});
const marksChanged = changeDetector();
const focusChanged = changeDetector();
let instance;
let model;

const nameOf = (id) => model.names.get(id) ?? id;
const link = (key, text) => element("a", { href: linkTo({ instance: key }) }, text);
const statePill = (state) => element("span", { class: `pill ${TONES[state]}` }, state);
const allWaits = () => [...(instance?.waits ?? []), ...model.start_events];

onElementClick((id) => {
  const wait = allWaits().find((found) => found.element_id === id);
  const child = instance?.called.find((found) => found.element_id === id);
  if (wait) openWait(wait);
  else if (child) go({ instance: child.key });
  else if (instance?.stuck_elements.includes(id)) byId("incidents").scrollIntoView({ block: "nearest" });
});

/** Gives null if there is no such instance, as after a restart of the embedded engine. */
export async function readInstance(key) {
  if (!key) return null;
  try {
    return await call(`instances/${encodeURIComponent(key)}`);
  } catch (error) {
    if (error.status === 404 || error.status === 422) return null;
    throw error;
  }
}

export function showInstance(chosen, itsModel) {
  [instance, model] = [chosen, itsModel];
  const { key, state, business_id, parent, visited = [], active_elements = [], stuck_elements = [] } = instance ?? {};
  const running = state === "active" || state === "incident";
  const marked = (ids, name) => ids.map((id) => [id, name]);
  const clickable = [...allWaits(), ...(instance?.called ?? [])].map((found) => found.element_id);
  const marks = [
    ...marked(visited, "visited"),
    ...marked(active_elements, "current"),
    ...marked(stuck_elements, "stuck"),
    ...marked(instance?.waits.map((wait) => wait.element_id) ?? [], "awaited"),
    ...marked([...clickable, ...stuck_elements], "clickable"),
  ];
  if (marksChanged(marks)) markElements(marks);
  const focus = [...stuck_elements, ...active_elements.toReversed()];
  if (focusChanged([key, focus])) keepInView(focus);

  byId("instance").classList.toggle("running", running);
  showHead(instance && { key, state, business_id, parent, cancellable: running && !parent && canAct() });
  showIncidents(instance?.incidents.map((incident) => ({ ...incident, own: incident.instance_key === key })) ?? []);
  showWaits(instance?.waits.map((wait) => [wait, describeWait(wait)]) ?? []);
  showCalled(instance?.called ?? []);
  showPath(instance && { ids: instance.path, steps: instance.steps, active_elements, stuck_elements, model: model.key });
  showVariables([key, instance?.variables, running]);
}

function head(shown) {
  if (!shown) return null;
  const { key, state, business_id, parent, cancellable } = shown;
  const title = element("h3", {}, "Instance ", link(key, code(key)));
  const cancel = cancellable && button("Cancel instance", () => openCancel(key), { class: "far small" });
  return [
    element("div", { class: "line" }, title, statePill(state), business_id && code(business_id), cancel),
    parent && element("p", { class: "quiet" }, "Called by ", link(parent.key, parent.process_id)),
  ];
}

function incidentBox(incident) {
  const { own, active, element_name, element_key, error_type, message, traceback } = incident;
  const inside = !own && [" in ", link(incident.instance_key, incident.process_id)];
  const title = element("strong", {}, `${active ? "Incident" : "Resolved incident"} at ${element_name}`, inside);
  const again = active && canAct() && button("Retry", (event) => event.detail < 2 && retry(incident), { class: "far primary" });
  const line = element("div", { class: "line" }, title, code(error_type), again);
  if (!active) return element("details", { class: "incident" }, element("summary", {}, title), element("p", {}, message));
  const seen = variables("Variables at this element", element_key, incident.variables, true);
  return element("div", { class: "incident bad" }, line, element("p", {}, message), tracebackOf(traceback), seen);
}

function waits(found) {
  const rows = found.map(([wait, description]) => {
    const action = button(actionOf(wait) ?? "Details", () => openWait(wait), { class: "far small" });
    const text = element("span", {}, element("strong", {}, nameOf(wait.element_id)), ` ${description}`);
    const failure = wait.traceback && element("p", { class: "bad" }, wait.traceback.exception);
    return element("li", {}, element("div", { class: "line" }, text, action), failure);
  });
  return rows.length > 0 && [element("h4", {}, "Waits for"), element("ul", { class: "rows" }, rows)];
}

function called(children) {
  const rows = children.map(({ key, process_id, state, element_id }) =>
    element("li", { class: "line" }, link(key, process_id), statePill(state), element("span", { class: "quiet" }, `from ${nameOf(element_id)}`)));
  return rows.length > 0 && [element("h4", {}, "Called processes"), element("ul", { class: "rows" }, rows)];
}

function path(shown) {
  if (!shown) return null;
  const { ids, steps, active_elements, stuck_elements } = shown;
  const toneOf = (id) => (stuck_elements.includes(id) ? "bad" : active_elements.includes(id) ? "busy" : "");
  const skipped = steps - ids.length;
  return [
    element("h4", {}, skipped ? `Path, after ${skipped} earlier steps` : "Path"),
    element("ol", { class: "path" }, ids.map((id) => element("li", { class: toneOf(id) }, nameOf(id)))),
  ];
}

function variables(title, scopeKey, values, running) {
  const edit = (label, name) => running && canAct() &&
    button(label, () => openVariable(scopeKey, name), { class: "link", "aria-label": `${label} ${name ?? "a variable"}` });
  const rows = Object.entries(values).map(([name, value]) => [name, [code(value), edit("Edit", name)]]);
  return [element("h4", {}, title, edit("Add")), rows.length ? definitions(rows) : quiet("None")];
}
