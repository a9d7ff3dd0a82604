// The chosen model: its diagram, and which handler works each of its jobs.

import { call } from "./api.js";
import { draw, markJobs } from "./diagram.js";
import { byId, changeDetector, element, optionList, setNote, setText } from "./dom.js";
import { refreshInstances } from "./instances.js";

// Deployments are rare, and each request is a line in the app's access log.
const LIST_EVERY = 10_000;
const NO_MODELS = "No models to show. Those that Zeebe(deploy=[...]) names are drawn here.";

const select = byId("model");
const showOptions = optionList(select);
const jobsChanged = changeDetector();
let context;
let listedAt = -Infinity;
let model = null;
let chosenByReader = false;

select.addEventListener("change", () => {
  chosenByReader = true;
  showModel().catch((error) => setNote(byId("model-note"), `${error.message}.`));
});

export async function refreshProcesses(embedded, catalogue) {
  context = { embedded, catalogue };
  try {
    if (performance.now() - listedAt > LIST_EVERY) await listModels();
    await showModel();
  } catch (error) {
    listedAt = -Infinity; // After a restart, the embedded engine has other keys.
    if (error.status !== 404 && error.status !== 422) throw error;
    clear(`${error.message}.`);
  }
}

async function listModels() {
  const models = await call("models");
  listedAt = performance.now();
  const tenants = new Set(models.map((each) => each.tenant_id));
  const label = (each) =>
    each.process_id === null
      ? each.resource_name
      : `${each.process_id}, version ${each.version}${tenants.size > 1 ? `, ${each.tenant_id}` : ""}`;
  const chosen = chosenByReader && models.find((each) => each.key === select.value);
  showOptions(models.map((each) => [each.key, label(each)]));
  select.value = (chosen || models.find((each) => each.latest) || models[0])?.key ?? "";
  select.hidden = models.length === 0;
}

function clear(note) {
  model = null;
  jobsChanged(null);
  setNote(byId("model-note"), note);
  for (const id of ["diagram", "zoom", "tasks", "instances"]) byId(id).hidden = true;
}

async function showModel() {
  const key = select.value;
  if (!key) return clear(NO_MODELS);
  if (key !== model?.key) {
    const drawing = await call(`models/${encodeURIComponent(key)}`);
    if (key !== select.value) return;
    model = { key, ...drawing, names: new Map(Object.entries(drawing.names)) };
    setNote(byId("model-note"), "");
    // Not awaited: a slow CDN must hold up nothing else.
    draw(model.xml).catch((error) => {
      if (key !== model?.key) return;
      setNote(byId("model-note"), `${error.message}.`);
      byId("tasks").open = true;
    });
  }
  const jobs = model.jobs.map((job) => ({ ...job, ...handlerOf(job) }));
  if (jobsChanged([key, jobs])) {
    markJobs(jobs);
    listJobs(jobs);
  }
  byId("instances").hidden = !context.embedded;
  if (context.embedded) await refreshInstances(model);
}

function handlerOf(job) {
  if (job.computed) return { handler: "chosen at run time", tone: "" };
  const entry = context.catalogue.get(job.type);
  return entry ? { handler: entry.handler, tone: "good" } : { handler: "no handler", tone: "warn" };
}

function listJobs(jobs) {
  const unhandled = jobs.filter((job) => job.tone === "warn").length;
  const verdict = unhandled ? `: ${unhandled} with no handler in this app` : "";
  setText(byId("tasks-summary"), `Tasks and listeners (${jobs.length})${verdict}`);
  byId("tasks").hidden = jobs.length === 0;
  byId("task-rows").replaceChildren(...jobs.map((job) => {
    const kind = job.kind !== "task" && element("span", { class: "quiet" }, ` ${job.kind.replace("_", " ")}`);
    const name = element("td", {}, model.names.get(job.element_id) ?? job.element_id, kind);
    const handler = element(job.tone === "good" ? "code" : "span", { class: job.tone }, job.handler);
    return element("tr", {}, name, element("td", {}, element("code", {}, job.type)), element("td", {}, handler));
  }));
}
