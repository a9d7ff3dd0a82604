// Calls to the JSON routes, which stand beside the page under any prefix.

const TIMEOUT = 15_000;
// Not the document's own URL: fetch refuses one that holds a user name and password.
const BASE = location.origin + location.pathname;

export async function call(path, method = "GET") {
  let response;
  try {
    response = await fetch(new URL(path, BASE), { method, signal: AbortSignal.timeout(TIMEOUT) });
  } catch {
    throw new Error("The app does not answer");
  }
  const body = await response.json().catch(() => null);
  if (response.ok && body !== null) return body;
  const message = typeof body?.detail === "string" ? body.detail : `The app answered ${response.status}, with no data`;
  throw Object.assign(new Error(message), { status: response.status });
}
