// What a developer can do to an instance. Only `fastapi-zeebe dev` and `engine` have the routes, and only on loopback.
// On any other page, these dialogs show their facts and no form.

import { call, withQuery } from "./api.js";
import { openDialog } from "./dialog.js";
import { code, element, moment } from "./dom.js";
import { go, refreshNow } from "./place.js";
import { toast } from "./toast.js";

const ACTIONS = { job: "Answer", user_task: "Complete", message: "Send", signal: "Broadcast", timer: "Skip" };
const TITLES = { job: "Job", user_task: "User task", message: "Message", signal: "Signal", timer: "Timer" };

// What was last sent from each form is offered again, as long as the form's sample is the same.
const lastSent = new Map();
let context;

/** Takes the latest `state`, `catalogue` and `model`. */
export function useContext(latest) {
  context = latest;
}

export const canAct = () => Boolean(context.state.development?.can_act);
const post = (path, body) => call(path, { method: "POST", body });
const isBackingOff = (wait) => wait.kind === "job" && wait.due !== null;

export const actionOf = (wait) => (canAct() ? (isBackingOff(wait) ? "Retry now" : ACTIONS[wait.kind]) : undefined);

export function tracebackOf(traceback) {
  if (!traceback) return null;
  const whole = element("details", { open: "" }, element("summary", {}, "Traceback"), element("pre", { tabindex: 0 }, traceback.text));
  return element("div", { class: "traceback" }, element("p", { class: "exception" }, traceback.exception), whole);
}

/** One line, to follow the element's name. */
export function describeWait({ kind, name, due, facts }) {
  if (kind === "job") return `job ${name}, ${jobState(name, due, facts)}`;
  if (kind === "user_task") return `user task, assigned to ${facts.assignee}`;
  if (kind === "timer") return `timer, due ${moment(due)}`;
  return `${kind} ${name}${facts.correlation_key ? `, with key ${facts.correlation_key}` : ""}`;
}

function jobState(type, due, { worker, retries }) {
  const { state, catalogue } = context;
  if (due !== null) return `next attempt at ${moment(due)}, ${retries} left`;
  if (worker) return `taken by ${worker}`;
  if (state.job_types.some((job) => job.type === type && job.paused)) return "which is paused";
  return catalogue.has(type) || state.development?.app_address === null ? "not taken yet" : "which has no handler";
}

/** The field for variables, filled in from the schema of a typed handle or a handler's result. */
async function variablesField(kind, name) {
  const { text } = await call(withQuery("sample", { kind, name })).catch(() => ({ text: "{}" }));
  const form = JSON.stringify([kind, name, text]);
  const field = { name: "variables", label: "Variables, as JSON", value: lastSent.get(form) ?? text, json: true };
  const sendTo = async (path, variables) => {
    const answer = await post(path, variables);
    lastSent.set(form, variables);
    if (answer.instance_key) go({ instance: answer.instance_key, search: "", state: "", before: "" });
    return answer;
  };
  return { field, sendTo };
}

export async function openStart(model) {
  if (!model.plain_start && model.start_events.length > 0) return openWait(model.start_events[0]);
  const { field, sendTo } = await variablesField("process", model.process_id);
  openDialog({
    title: `Start ${model.process_id}, version ${model.version}`,
    fields: [field, { name: "business_id", label: "Business id (optional)" }],
    action: "Start",
    send: ({ variables, business_id }) => sendTo(withQuery(`models/${model.key}/start`, { business_id }), variables),
  });
}

export async function openWait(wait) {
  const { kind, key, element_id, name, due, facts, traceback } = wait;
  const shown = {
    title: `${TITLES[kind] ?? "Event"}: ${context.model.names.get(element_id) ?? element_id}`,
    facts: [
      [kind === "job" ? "Job type" : "Name", name && code(name)],
      ["State", kind === "job" && jobState(name, due, facts)],
      ["Correlation key", facts.correlation_key && code(facts.correlation_key)],
      ["Assignee", facts.assignee],
      ["Candidate groups", facts.candidate_groups?.join(", ")],
      ["Candidate users", facts.candidate_users?.join(", ")],
      ["Due", (kind === "timer" || facts.due_date) && new Date(due ?? facts.due_date).toLocaleString()],
    ],
    extra: tracebackOf(traceback),
    action: actionOf(wait),
  };
  if (!shown.action) return openDialog(shown);
  if (isBackingOff(wait)) return openDialog({ ...shown, send: () => post(`waiting-jobs/${key}/retry`) });
  const path = { job: `waiting-jobs/${key}/answer`, user_task: `user-tasks/${key}/complete` }[kind] ?? `events/${wait.owner_key}/${key}`;
  if (kind === "timer") return openDialog({ ...shown, send: () => post(path) });
  const { field, sendTo } = await variablesField(kind, name || element_id);
  const error = kind === "job" ? [{ name: "error_code", label: "BPMN error to throw instead (optional)" }] : [];
  openDialog({ ...shown, fields: [field, ...error], send: ({ variables, error_code }) => sendTo(withQuery(path, { error_code }), variables) });
}

/** Without a name, it adds a variable. */
export async function openVariable(scopeKey, name) {
  const path = (wanted) => withQuery(`elements/${scopeKey}/variable`, { name: wanted });
  try {
    // The page has only the start of a long value.
    const value = name === undefined ? "" : (await call(path(name))).text;
    const nameField = name === undefined ? [{ name: "name", label: "Name", required: "" }] : [];
    openDialog({
      title: name === undefined ? "Add a variable" : `Edit ${name}`,
      fields: [...nameField, { name: "value", label: "Value, as JSON", value, json: true }],
      action: "Save",
      send: (given) => post(path(name ?? given.name), given.value),
    });
  } catch (error) {
    toast(`${error.message}.`, "bad");
  }
}

export function openCancel(key) {
  openDialog({ title: "Cancel this instance?", facts: [["Key", code(key)]], action: "Cancel instance", send: () => post(`instances/${key}/cancel`) });
}

export async function retry({ key }) {
  try {
    toast((await post(`incidents/${key}/retry`)).detail, "good");
  } catch (error) {
    toast(`${error.refused ? "Could not retry" : "Outcome unknown"}. ${error.message}.`, "bad");
  }
  refreshNow();
}
