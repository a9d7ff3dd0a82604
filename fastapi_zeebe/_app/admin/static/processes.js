// The chosen model: its diagram, and which handler works each of its jobs.

import { openStart, useContext } from "./actions.js";
import { call } from "./api.js";
import { draw, labelElements } from "./diagram.js";
import { byId, changeDetector, code, element, optionList, setNote, setText } from "./dom.js";
import { readInstance, showInstance } from "./instance.js";
import { readInstances, showInstances } from "./instances.js";
import { go, place, remember } from "./place.js";
import { toast } from "./toast.js";

// With a cluster nothing tells of a new model, and each request is a line in the app's access log.
const LIST_EVERY = 10_000;
const NO_MODELS = "No models to show. Those that Zeebe(deploy=[...]) names are drawn here.";

const select = byId("model");
const showOptions = optionList(select);
const jobsChanged = changeDetector();
const deploymentChanged = changeDetector();
let models = [];
let listedAt = -Infinity;
let model = null; // The one that is shown, with its drawing.
let drawn = Promise.resolve();

const nameOf = (listed) => listed.process_id ?? listed.resource_name;
const isSameProcess = (one, other) => nameOf(one) === nameOf(other) && one.tenant_id === other.tenant_id;
const latestOf = (listed) => models.find((other) => other.latest && isSameProcess(other, listed)) ?? listed;
const hasTenants = () => new Set(models.map((listed) => listed.tenant_id)).size > 1;

/** A model's place names no key, since the embedded engine has other keys after a restart. */
function placeOf(listed) {
  return { process: nameOf(listed), tenant: hasTenants() && listed.tenant_id, version: !listed.latest && listed.version };
}

function choose(listed) {
  go({ ...placeOf(listed), part: "", instance: "", search: "", before: "" });
}

select.addEventListener("change", () => choose(models.find((listed) => listed.key === select.value)));
byId("start").addEventListener("click", () => openStart(latestOf(model)));
byId("show-latest").addEventListener("click", () => choose(latestOf(model)));
byId("diagram").addEventListener("part", ({ detail }) => remember({ part: detail }));

/** Kept once the diagram is drawn, or known not to be. */
export const diagramSettled = () => drawn;

export async function refreshProcesses(state, catalogue, isLatest) {
  try {
    if (deploymentChanged([state.run_id, state.newest_model]) || performance.now() - listedAt > LIST_EVERY) {
      listedAt = -Infinity;
      await listModels();
      listedAt = performance.now();
    }
    await refreshModel(state, catalogue, isLatest);
  } catch (error) {
    listedAt = -Infinity;
    if (error.status !== 404 && error.status !== 422) throw error;
    clear(`${error.message}.`);
  }
}

async function listModels() {
  const before = new Set(models.map((listed) => listed.key));
  models = await call("models");
  const label = ({ process_id, resource_name, version, tenant_id }) =>
    process_id === null ? resource_name : `${process_id}, version ${version}${hasTenants() ? `, ${tenant_id}` : ""}`;
  const sorted = models.toSorted((one, other) => nameOf(one).localeCompare(nameOf(other)) || other.version - one.version);
  showOptions(sorted.map((listed) => [listed.key, label(listed)]));
  select.hidden = models.length === 0;

  const latest = model && latestOf(model);
  if (!latest || before.has(latest.key) || latest.version === 1) return;
  toast(`${label(latest)} was deployed.`, "good");
  // A running instance stays in view, on its own version.
  if (!byId("instance").classList.contains("running")) remember({ version: "", instance: "" });
}

function modelAt({ process, tenant, version }) {
  const named = models.filter((listed) => nameOf(listed) === process && (!tenant || listed.tenant_id === tenant));
  const choices = named.length > 0 ? named : models;
  return named.find((listed) => String(listed.version) === version) ?? choices.find((listed) => listed.latest) ?? choices[0];
}

async function refreshModel(state, catalogue, isLatest) {
  const embedded = state.engine === "embedded";
  const askedAt = location.hash;
  const modelOf = (instance) => models.find((listed) => listed.key === instance?.model_key) ?? modelAt(place());
  let instance = embedded ? await readInstance(place().instance) : null;
  if (!modelOf(instance)) return clear(NO_MODELS);
  const page = embedded && (await readInstances(modelOf(instance)));
  if (embedded && !instance) {
    const { search, state: wanted, before } = place();
    const first = page.instances.find((row) => search || wanted || before || row.model_key === modelOf().key);
    instance = await readInstance(first?.key);
  }
  const listed = modelOf(instance);
  const drawing = listed.key === model?.key ? model.drawing : await call(`models/${encodeURIComponent(listed.key)}`, { timeout: 15_000 });
  if (!isLatest() || location.hash !== askedAt) return; // The reader has moved on meanwhile.

  // From here on the place is fixed, so that newer instances and models do not take the reader away.
  remember({ ...placeOf(listed), instance: instance?.key });
  if (listed.key !== model?.key) drawModel(drawing);
  model = { ...listed, drawing, names: new Map(Object.entries(drawing.names)) };
  select.value = model.key;
  useContext({ state, catalogue, model });
  showJobs(state, catalogue);
  byId("start").hidden = !state.development?.can_act;
  byId("show-latest").hidden = latestOf(model).key === model.key;
  setText(byId("show-latest"), `Show version ${latestOf(model).version}, the latest`);
  byId("instances").hidden = !embedded;
  if (embedded) showInstances(page, instance, model);
  showInstance(instance, model);
}

function clear(note) {
  model = null;
  jobsChanged(null);
  setNote(byId("model-note"), note);
  for (const id of ["diagram", "zoom", "tasks", "instances", "start", "show-latest"]) byId(id).hidden = true;
}

/** Nothing waits for this, since a slow CDN must hold up nothing else. */
function drawModel({ xml }) {
  drawn = draw(xml, place().part, (problem) => {
    setNote(byId("model-note"), problem);
    byId("tasks").open = Boolean(problem);
  });
}

function handlerOf(job, { development }, catalogue) {
  if (job.computed) return { handler: "chosen at run time", label: "chosen at run time", tone: "" };
  if (development && !development.app_address) return { handler: "any worker", label: job.type, tone: "" };
  const handler = catalogue.get(job.type)?.handler;
  return handler ? { handler, label: handler.split(".").pop(), tone: "good" } : { handler: "no handler", label: "no handler", tone: "warn" };
}

function showJobs(state, catalogue) {
  const jobs = model.drawing.jobs.map((job) => ({ ...job, ...handlerOf(job, state, catalogue) }));
  if (!jobsChanged([model.key, jobs])) return;
  const pill = ({ handler, label, tone, type }) => element("span", { class: `pill ${tone}`, title: `${type}: ${handler}` }, label);
  const byElement = Map.groupBy(jobs, (job) => job.element_id);
  labelElements([...byElement].map(([id, found]) => [id, element("div", { class: "handlers" }, found.map(pill))]));

  const unhandled = jobs.filter((job) => job.tone === "warn").length;
  const verdict = unhandled ? `: ${unhandled} with no handler in this app` : "";
  setText(byId("tasks-summary"), `Tasks and listeners (${jobs.length})${verdict}`);
  byId("tasks").hidden = jobs.length === 0;
  byId("task-rows").replaceChildren(...jobs.map((job) => {
    const kind = job.kind !== "task" && element("span", { class: "quiet" }, ` ${job.kind.replace("_", " ")}`);
    const name = element("td", {}, model.names.get(job.element_id) ?? job.element_id, kind);
    const handler = element(job.tone === "good" ? "code" : "span", { class: job.tone }, job.handler);
    return element("tr", {}, name, element("td", {}, code(job.type)), element("td", {}, handler));
  }));
}
