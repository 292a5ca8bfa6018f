// Requests to the server. Their paths are relative, so the page also works under a proxy's prefix.

import { byId, say } from "./dom.js";

const PASSING = [0, 429, 502, 503, 504];
const PATIENCE_MS = 2000;

let waiting = 0; // requests
let probing = false;

/** A request that failed. Its status is 0 if no answer came. */
export class Failure extends Error {
  constructor(message, status, retryAfter = 0) {
    super(message);
    this.status = status;
    this.retryAfter = retryAfter; // seconds
    this.passing = PASSING.includes(status); // the same request may work later
  }
}

export const apiKey = () => byId("key").value.trim();

export const get = (path, signal) => request(path, { signal, cache: "no-store" });

export function postJson(path, fields, signal) {
  const body = JSON.stringify(withKey(fields));
  return request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
}

export function postForm(path, fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(withKey(fields))) body.append(name, value);
  return request(path, { method: "POST", body, signal });
}

export const withKey = (fields) => (apiKey() ? { ...fields, api_key: apiKey() } : fields);

async function request(path, options) {
  waiting += 1;
  probe();
  const response = await fetch(path, options).catch(() => null);
  const answer = await response?.json().catch(() => null);
  waiting -= 1;
  if (!options.signal?.aborted) showSilence(false);
  options.signal?.throwIfAborted();
  if (response?.ok && answer) return answer;
  if (!response || response.ok) throw new Failure("The server cannot be reached.", 0);
  // A proxy's own errors are not JSON.
  const message = answer?.error ?? `The server answered with error ${response.status}.`;
  throw new Failure(sentence(message), response.status, Number(response.headers.get("Retry-After")) || 0);
}

/** A long text may take minutes, so no request has a time limit. Instead, the server is asked whether it is there. */
async function probe() {
  if (probing) return;
  probing = true;
  while (waiting > 0) {
    await new Promise((resolve) => setTimeout(resolve, PATIENCE_MS));
    if (waiting === 0) break;
    const options = { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) };
    const isSilent = await fetch("health", options).then(
      () => false,
      (error) => error.name === "TimeoutError",
    );
    showSilence(isSilent);
  }
  probing = false;
  showSilence(false);
}

function showSilence(isSilent) {
  say(byId("silence"), isSilent && waiting > 0 ? "The server does not answer. Still waiting…" : "");
}

function sentence(message) {
  return String(message).replace(/[^.!?]$/u, "$&.");
}
