// The refresh loop, and the page's header.

import { call } from "./api.js";
import { byId, setNote, setPill, setText } from "./dom.js";
import { showJobs } from "./jobs.js";
import { refreshProcesses } from "./processes.js";

const EVERY = 2000;
const ENGINES = { embedded: "Embedded engine", camunda8: "Camunda 8", camunda7: "Camunda 7" };
const HEALTH_TONES = { ok: "good", failed: "bad", stopped: "bad" };

let catalogue = new Map();
let catalogued;
let latestRefresh = 0;

async function refreshCatalogue(state) {
  const types = JSON.stringify(state.job_types.map((each) => each.type));
  if (types === catalogued) return;
  catalogue = new Map((await call("catalogue")).map((entry) => [entry.type, entry]));
  catalogued = types;
}

function showHeader({ health, engine }) {
  setPill(byId("health"), health.status, HEALTH_TONES[health.status] ?? "warn");
  setText(byId("health-reason"), health.reason ?? "");
  setText(byId("engine"), ENGINES[engine] ?? "The worker is not running");
}

async function refresh() {
  const thisRefresh = ++latestRefresh;
  try {
    const state = await call("state");
    if (thisRefresh !== latestRefresh) return; // It may be from before a pause.
    showHeader(state);
    // The pause buttons must not depend on the catalogue.
    await refreshCatalogue(state).finally(() => showJobs(state, catalogue, refresh));
    await refreshProcesses(state.engine === "embedded", catalogue);
    setNote(byId("problem"), "");
  } catch (error) {
    if (!error.status) setPill(byId("health"), "unknown", "");
    setNote(byId("problem"), `${error.message}. What you see may be out of date.`);
    catalogued = undefined; // The app may come back with other code.
  }
}

await refresh();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, EVERY));
  if (byId("live").checked && !document.hidden) await refresh();
}
