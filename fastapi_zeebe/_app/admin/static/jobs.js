// The table of job types, with the failing ones first, and the summary of it in the header.

import { describe } from "./contract.js";
import { button, byId, element, keyedList, moment, plural, section, setNote, setPill, setText } from "./dom.js";
import { reviewPauses, setPaused, switching } from "./pausing.js";
import { place, remember } from "./place.js";

// A number has a colour only while its type is in trouble, so that a type that has healed looks healthy.
const COLUMNS = [
  { label: "Backlog", hint: "Jobs that wait in the engine. A cluster's count includes running ones", read: (job) => job.backlog ?? null },
  { label: "Running", hint: "Handlers that run, and that may", read: (job) => `${job.running} / ${job.concurrency}` },
  { label: "Done / min", hint: "Runs that did not fail, in the last minute", read: (job) => job.recent.succeeded },
  { label: "Failed / min", hint: "Runs that failed, in the last minute", read: (job) => job.recent.failed, alarms: true },
  { label: "Completed", hint: "Since this process started", read: (job) => job.counts.completed },
  { label: "Incidents", hint: "Since this process started", read: (job) => job.counts.incidents },
];
// So many failures in a row make a type "failing", and so many successes make it "active" again.
const STREAK = 3;
const RANKS = { bad: 0, warn: 1 };

const table = byId("jobs");
const filter = byId("job-filter");
const showRows = keyedList(table, (job) => job.type, makeRow);
let jobs = [];
let catalogue;

const heading = (text, attributes) => element("th", { scope: "col", ...attributes }, text);
const numbers = COLUMNS.map(({ label, hint }) => heading(label, { class: "number", title: hint }));
const actions = heading(element("span", { class: "unseen" }, "Action"));
table.append(element("thead", {}, element("tr", {}, heading("Type"), heading("State"), numbers, actions)));
filter.value = place().types ?? "";
filter.addEventListener("input", () => {
  remember({ types: filter.value });
  render();
});
byId("summary").addEventListener("click", () => byId("job-types").scrollIntoView());

export function showJobs(state, entries) {
  const earlier = jobs.map((job) => job.type);
  catalogue = entries;
  jobs = state.job_types.map((job) => {
    const known = { ...job, backlog: own(state.backlog, job.type), uncaught: own(state.uncaught_errors, job.type) };
    const [label, tone] = stateOf(known, state);
    return { ...known, label, tone };
  });
  // Rows keep their order while the pointer is on a button, or a click could pause another type.
  const rank = table.querySelector(".switch:hover") ? (job) => earlier.indexOf(job.type) : (job) => RANKS[job.tone] ?? 2;
  jobs.sort((one, other) => rank(one) - rank(other));
  reviewPauses(state);
  showSummary();
  render();
}

const own = (object, name) => (Object.hasOwn(object, name) ? object[name] : undefined);

function stateOf(job, { workers_enabled, health }) {
  const { succeeded, failed, failures_in_a_row, successes_in_a_row } = job.recent;
  if (job.paused) return ["paused", "warn"];
  if (!workers_enabled) return ["workers off", ""];
  if (!["ok", "degraded", "failed"].includes(health.status)) return [health.status, ""];
  if (!job.enabled) return ["disabled", ""];
  if (job.abandoned) return ["runs hang", "bad"];
  if (job.breaker === "open") return ["breaker open", "bad"];
  if (job.breaker === "half_open") return ["breaker half open", "warn"];
  if (job.poll_backoff) return ["polls fail", "bad"];
  if (failures_in_a_row >= STREAK || (failed && !succeeded)) return ["failing", "bad"];
  if (job.uncaught) return ["error uncaught", "bad"];
  if (failed && successes_in_a_row < Math.max(STREAK, (STREAK * (succeeded - successes_in_a_row)) / failed)) {
    return ["some fail", "warn"]; // One in a hundred may fail, so a streak counts only if it is longer than usual.
  }
  return ["active", "good"];
}

function showSummary() {
  const failing = jobs.filter((job) => job.tone === "bad");
  const some = jobs.filter((job) => job.label === "some fail").length;
  const paused = jobs.filter((job) => job.paused).length;
  const names = failing.slice(0, 3).map((job) => job.type).join(", ") + (failing.length > 3 ? ", …" : "");
  const parts = [
    failing.length ? `${failing.length} of ${plural(jobs.length, "job type")} failing: ${names}` : plural(jobs.length, "job type"),
    some ? `${some} with some failures` : !failing.length && "none failing",
    paused && `${paused} paused`,
  ];
  setNote(byId("summary"), jobs.length ? parts.filter(Boolean).join(" · ") : "");
  byId("summary").className = failing.length ? "bad" : some || paused ? "warn" : "quiet";
}

function render() {
  const wanted = jobs.filter((job) => job.type.toLowerCase().includes(filter.value.trim().toLowerCase()));
  showRows(wanted);
  byId("no-jobs").hidden = wanted.length > 0;
}

function failureText({ error_type, place, time, retries_left }) {
  const retries = retries_left ? `${retries_left} ${retries_left === 1 ? "retry" : "retries"} left` : "no retries left";
  return `Last failure: ${error_type}${place ? ` at ${place}` : ""}, ${moment(time)}, ${retries}`;
}

function reasonOf({ uncaught, last_failure, recent, label }) {
  return [
    label !== "active" && (recent.failed || recent.failures_in_a_row) && failureText(last_failure),
    uncaught && `${plural(uncaught, "incident")} from a BPMN error that the model does not catch`,
  ].filter(Boolean).join(". ");
}

const openTypes = () => (place().open ?? "").split("\n").filter(Boolean);

function makeRow({ type }) {
  const opener = button(type, toggleDetails, { class: "opener" });
  const summary = element("span", { class: "summary" });
  const reason = element("p");
  const pill = element("span");
  const cells = COLUMNS.map(({ label }) => element("td", { "data-label": label }));
  const pause = button("", togglePause, { class: "switch" });
  const contract = element("div");
  const showContract = section(contract, (entry) => entry && describe(entry));
  const [totals, lastFailure] = [element("p", { class: "quiet" }), element("p", { class: "quiet" })];
  const details = element("tr", { class: "details" }, element("td", { colspan: COLUMNS.length + 3 }, contract, totals, lastFailure));
  const name = element("th", { scope: "row" }, element("div", {}, opener, summary), reason);
  const row = element("tr", {}, name, element("td", { class: "status" }, pill), cells, element("td", { class: "action" }, pause));

  function toggleDetails() {
    const others = openTypes().filter((open) => open !== type);
    remember({ open: (details.hidden ? [...others, type] : others).join("\n") });
    render();
  }

  function togglePause(event) {
    // The second click of a double-click would land on "Resume".
    if (event.detail > 1 || switching.has(type)) return;
    const job = jobs.find((found) => found.type === type);
    setPaused(job, !job.paused).then(render);
    render();
  }

  function update(job) {
    const entry = catalogue.get(type);
    details.hidden = !openTypes().includes(type);
    opener.setAttribute("aria-expanded", !details.hidden);
    setText(summary, entry?.description.split("\n")[0] ?? "");
    setPill(pill, job.label, job.tone);
    setNote(reason, reasonOf(job));
    reason.className = `reason ${job.tone}`;
    COLUMNS.forEach(({ read, alarms }, index) => {
      setText(cells[index], read(job)?.toLocaleString() ?? "–");
      cells[index].className = `number ${!read(job) ? "quiet" : alarms && job.tone !== "good" ? job.tone : ""}`;
    });
    const underWay = switching.has(type) && (switching.get(type) ? "Pausing…" : "Resuming…");
    setText(pause, underWay || (job.paused ? "Resume" : "Pause"));
    pause.setAttribute("aria-label", `${pause.textContent} ${type}`);
    pause.setAttribute("aria-disabled", Boolean(underWay));
    if (details.hidden) return;
    showContract(entry);
    const counts = Object.entries({ ...job.counts, held_for_a_slot: job.waiting, abandoned: job.abandoned });
    const words = counts.map(([key, count]) => `${key.replaceAll("_", " ").replace("bpmn", "BPMN")} ${count.toLocaleString()}`);
    setText(totals, `Since start-up: ${words.join(" · ")}`);
    setNote(lastFailure, job.last_failure ? failureText(job.last_failure) : "");
  }
  return { node: element("tbody", {}, row, details), update };
}
