// The HTTP client. URLs are relative, so each includes the page's token.

import { formatFileSize } from "./format.js";

export class ApiError extends Error {}
export class ConnectionError extends ApiError {}

const FORBIDDEN = 403; // Another launch of the lab has this port, and another token.

async function sendRequest(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => null);
  const isOffline = !response || response.status === FORBIDDEN;
  document.documentElement.classList.toggle("offline", isOffline);
  if (isOffline) throw new ConnectionError("the lab's server has stopped");
  const result = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw Object.assign(new ApiError(result.error), { status: response.status });
  return result;
}

export const get = (path) => sendRequest(path);

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return sendRequest(path, { method: "POST", headers, body: JSON.stringify(body) });
}

export async function upload(path, file, hint) {
  const limit = Number(document.documentElement.dataset.maxUpload);
  if (file.size > limit)
    throw new ApiError(`${file.name} is larger than ${formatFileSize(limit)}; ${hint}`);
  const body = await file.arrayBuffer().catch(() => {
    throw new ApiError(`${file.name} cannot be read; choose a file`);
  });
  return sendRequest(`${path}?${new URLSearchParams({ name: file.name })}`, {
    method: "POST",
    body,
  });
}

/** Returns a function that runs jobs serially and drops all but the latest pending one. */
export function createLatestQueue() {
  let pending = null;
  let running = null;
  async function drainQueue() {
    try {
      while (pending) {
        const job = pending;
        pending = null;
        await job().catch(reportError);
      }
    } finally {
      running = null;
    }
  }
  return (job) => {
    pending = job;
    return (running ??= drainQueue());
  };
}
