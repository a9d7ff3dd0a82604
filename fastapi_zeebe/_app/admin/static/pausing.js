// Pause and resume, and what the reader is told when the answer is lost or a restart ends a pause.

import { call } from "./api.js";
import { refreshNow } from "./place.js";
import { toast } from "./toast.js";

/** The types whose call is under way, each with the state that it asks for. */
export const switching = new Map();
const unanswered = new Map();
const runsSeen = new Set();
let pausedBefore = [];

export async function setPaused(job, paused) {
  const { type } = job;
  const verb = paused ? "pause" : "resume";
  switching.set(type, paused);
  unanswered.delete(type);
  try {
    const answer = await call(`jobs/${encodeURIComponent(type)}/${verb}`, { method: "POST" });
    job.paused = answer.paused;
    pausedBefore = [...pausedBefore.filter((other) => other !== type), ...(answer.paused ? [type] : [])];
    toast(`${type}: ${answer.detail}`, answer.pending ? "warn" : "good");
  } catch (error) {
    if (error.refused) toast(`Could not ${verb} ${type}. ${error.message}.`, "bad");
    else {
      unanswered.set(type, { paused, told: false });
      toast(`${paused ? "Pause" : "Resume"} ${type}: outcome unknown. ${error.message}.`, "warn");
    }
  }
  switching.delete(type);
  refreshNow();
}

/** Call this with each new state. */
export function reviewPauses({ job_types, run_id, engine, health }) {
  if (!run_id || health.status === "unresponsive") return;
  const paused = job_types.filter((job) => job.paused).map((job) => job.type);

  // A frozen app may still carry out the call after it has answered a later one, so keep looking.
  for (const [type, asked] of unanswered) {
    const isPaused = paused.includes(type);
    const text = `The app answers again: ${type} is ${isPaused ? "paused" : "not paused"}.`;
    if (isPaused === asked.paused) {
      unanswered.delete(type);
      toast(text, "good");
    } else if (!asked.told) {
      asked.told = true;
      toast(text, "warn");
    }
  }

  const ended = pausedBefore.filter((type) => !paused.includes(type));
  if (ended.length > 0 && !runsSeen.has(run_id)) {
    const otherwise = engine === "embedded" ? "" : ", or another replica answers";
    toast(`The pause of ${ended.join(", ")} has ended: the app has restarted${otherwise}.`, "warn");
  }
  runsSeen.add(run_id);
  pausedBefore = paused;
}
