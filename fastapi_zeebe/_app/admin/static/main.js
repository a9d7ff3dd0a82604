// The refresh loop, and the page's header.

import { call } from "./api.js";
import { byId, element, section, setNote, setPill, setText } from "./dom.js";
import { showJobs } from "./jobs.js";
import { restoreScroll } from "./place.js";
import { diagramSettled, refreshProcesses } from "./processes.js";

const COUNT_EVERY = 10_000;
const ENGINES = { embedded: "Embedded engine", camunda8: "Camunda 8", camunda7: "Camunda 7" };
const HEALTH_TONES = { ok: "good", failed: "bad", stopped: "bad" };

const showNotices = section(byId("notices"), (notices) => notices.map(({ title, text }) =>
  element("div", { class: "banner" }, element("strong", {}, title), element("pre", { tabindex: 0 }, text))));
// Behind a load balancer, several replicas answer in turn. Each one's catalogue is read once.
const catalogues = new Map();
let catalogue = new Map();
let clusterCounts = {};
let countAgainAt = 0;
let latestRefresh = 0;
let interval = 2000;

async function refreshCatalogue(state) {
  const version = JSON.stringify([state.run_id, state.job_types.map((job) => job.type)]);
  if (!catalogues.has(version)) {
    const entries = await call("catalogue", { timeout: 15_000 });
    catalogues.set(version, new Map(entries.map((entry) => [entry.type, entry])));
  }
  catalogue = catalogues.get(version);
}

/** Nothing waits for this. The counts show from the next refresh on. */
async function refreshClusterCounts() {
  if (performance.now() < countAgainAt) return;
  countAgainAt = Infinity;
  clusterCounts = await call("cluster", { timeout: 60_000 }).catch(() => ({}));
  countAgainAt = performance.now() + COUNT_EVERY;
}

function showHealth({ status, reason }) {
  setPill(byId("health"), status, HEALTH_TONES[status] ?? "warn");
  setText(byId("health-reason"), reason ?? "");
}

function showHeader({ health, engine, development }) {
  showHealth(health);
  setText(byId("engine"), ENGINES[engine] ?? "The worker is not running");
  if (development) showDevelopment(development);
}

/** Under `fastapi-zeebe dev` and `engine`, the processes come first. */
function showDevelopment({ can_act, app_address, notices }) {
  interval = 500;
  if (byId("job-types").nextElementSibling) byId("processes").after(byId("job-types"));
  byId("job-types").hidden = byId("app-link").hidden = !app_address;
  byId("app-link").href = app_address ?? "";
  setText(byId("app-link"), app_address ?? "");
  byId("read-only").hidden = can_act;
  showNotices(notices);
}

async function refresh() {
  const thisRefresh = ++latestRefresh;
  const isLatest = () => thisRefresh === latestRefresh;
  let state;
  try {
    state = await call("state");
    if (!isLatest()) return; // It may be from before a pause.
    if (state.engine?.startsWith("camunda")) {
      refreshClusterCounts();
      Object.assign(state, clusterCounts);
    }
    showHeader(state);
    showJobs(state, catalogue); // At once, since the pause buttons must not depend on the catalogue.
    await refreshCatalogue(state);
    if (!isLatest()) return;
    showJobs(state, catalogue);
    await refreshProcesses(state, catalogue, isLatest);
    setNote(byId("problem"), "");
  } catch (error) {
    if (!isLatest()) return;
    if (!state) showHealth({ status: "unknown" });
    setNote(byId("problem"), `${error.message}. What you see may be out of date.`);
  }
  document.body.classList.toggle("stale", !state);
}

addEventListener("refresh", refresh);
await refresh();
diagramSettled().then(restoreScroll);
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, interval));
  if (byId("live").checked && !document.hidden) await refresh();
}
