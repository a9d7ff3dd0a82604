// The table of job types: live state, counts, pause and resume.

import { call } from "./api.js";
import { describe } from "./contract.js";
import { byId, changeDetector, element, keyedList, setPill, setText, toast } from "./dom.js";

const COLUMNS = [
  { label: "Running", read: (job) => `${job.running} / ${job.concurrency}` },
  { label: "Completed", read: (job) => job.counts.completed },
  { label: "BPMN errors", read: (job) => job.counts.bpmn_errors },
  { label: "Failed", read: (job) => job.counts.failed, tone: "warn" },
  { label: "Incidents", read: (job) => job.counts.incidents, tone: "bad" },
];

const table = byId("jobs");
const filter = byId("job-filter");
const showRows = keyedList(table, (job) => job.type, makeRow);
let shown = { jobs: [] };

const heading = (text, kind = "") => element("th", { scope: "col", class: kind }, text);
const numbers = COLUMNS.map(({ label }) => heading(label, "number"));
const actions = heading(element("span", { class: "unseen" }, "Action"));
table.append(element("thead", {}, element("tr", {}, heading("Type"), heading("State"), numbers, actions)));
filter.addEventListener("input", render);

export function showJobs(state, catalogue, refresh) {
  shown = { jobs: state.job_types, working: state.workers_enabled, health: state.health.status, catalogue, refresh };
  render();
}

function render() {
  const jobs = shown.jobs.filter((job) => job.type.toLowerCase().includes(filter.value.trim().toLowerCase()));
  showRows(jobs);
  byId("no-jobs").hidden = jobs.length > 0;
}

function stateOf(job) {
  if (job.paused) return ["paused", "warn"];
  if (!shown.working) return ["workers off", ""];
  if (shown.health === "starting" || shown.health === "draining") return [shown.health, ""];
  if (!job.enabled) return ["disabled", ""];
  if (job.abandoned) return ["runs hang", "bad"];
  if (job.breaker === "open") return ["breaker open", "bad"];
  if (job.breaker === "half_open") return ["breaker half open", "warn"];
  if (job.poll_backoff) return ["polls fail", "bad"];
  return ["active", "good"];
}

async function change(type, verb) {
  try {
    const answer = await call(`jobs/${encodeURIComponent(type)}/${verb}`, "POST");
    toast(`${type}: ${answer.detail}`, answer.pending ? "warn" : "good");
  } catch (error) {
    toast(`Could not ${verb} ${type}. ${error.message}.`, "bad");
  }
  await shown.refresh();
}

function makeRow({ type }) {
  const opener = element("button", { class: "opener", "aria-expanded": false }, type);
  const summary = element("span", { class: "summary" });
  const pill = element("span");
  const cells = COLUMNS.map(({ label }) => element("td", { "data-label": label }));
  const button = element("button", { class: "switch" });
  const contract = element("div");
  const more = element("p", { class: "quiet" });
  const details = element("tr", { class: "details", hidden: "" }, element("td", { colspan: 8 }, contract, more));
  const name = element("th", { scope: "row" }, element("div", {}, opener, summary));
  const row = element("tr", {}, name, element("td", { class: "status" }, pill), cells, element("td", { class: "action" }, button));
  const entryChanged = changeDetector();

  opener.addEventListener("click", () => {
    details.hidden = !details.hidden;
    opener.setAttribute("aria-expanded", !details.hidden);
  });
  button.addEventListener("click", () => change(type, button.textContent.toLowerCase()));

  function update(job) {
    const entry = shown.catalogue.get(type);
    if (entry && entryChanged(entry)) {
      setText(summary, entry.description.split("\n")[0]);
      contract.replaceChildren(...describe(entry));
    }
    setPill(pill, ...stateOf(job));
    COLUMNS.forEach(({ read, tone = "" }, index) => {
      setText(cells[index], read(job).toLocaleString());
      cells[index].className = `number ${read(job) ? tone : "quiet"}`;
    });
    setText(button, job.paused ? "Resume" : "Pause");
    button.setAttribute("aria-label", `${button.textContent} ${type}`);
    const counts = Object.entries({ ...job.counts, waiting: job.waiting, abandoned: job.abandoned });
    setText(more, counts.map(([key, count]) => `${key.replaceAll("_", " ")} ${count.toLocaleString()}`).join(" · "));
  }
  return { node: element("tbody", {}, row, details), update };
}
