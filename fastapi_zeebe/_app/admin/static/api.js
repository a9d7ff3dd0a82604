// Calls to the JSON routes, which stand beside the page under any prefix.

// Not the document's own URL: fetch refuses one that holds a user name and password.
const BASE = location.origin + location.pathname;

/**
 * `body` is JSON text, so that the browser cannot round a long integer in it.
 * An error has the answer's `status`, and is `refused` if the server surely did nothing.
 */
export async function call(path, { method = "GET", body, timeout = 5000 } = {}) {
  let response;
  try {
    const headers = body === undefined ? {} : { "content-type": "application/json" };
    response = await fetch(new URL(path, BASE), { method, body, headers, signal: AbortSignal.timeout(timeout) });
  } catch {
    throw new Error("The app does not answer");
  }
  const answer = await response.json().catch(() => null);
  if (response.ok && answer !== null) return answer;
  const { status } = response;
  const message = typeof answer?.detail === "string" ? answer.detail : `The app answered ${status}, with no data`;
  throw Object.assign(new Error(message), { status, refused: status >= 400 && status < 500 });
}

/** A path with a query. Empty values are left out. */
export function withQuery(path, values) {
  return `${path}?${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
}
