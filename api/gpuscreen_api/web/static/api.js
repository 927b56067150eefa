// Requests to the service. Paths are relative, so the page also works under a proxy's prefix.

import { connected, persisting } from "./connection.js";
import { currentKey, replaceKey } from "./key.js";

const UNREACHABLE = "The service does not answer. Check the connection, and try again.";
// A stream of events has a sign of life every 15 seconds.
const MOST_SILENT_MILLISECONDS = 40_000;

/** A refusal by the service, or its silence (status 0). */
export class Problem extends Error {
  constructor({ detail, status, code, digest }) {
    super(detail);
    Object.assign(this, { status, code, digest });
  }
}

export const silence = () => new Problem({ detail: UNREACHABLE, status: 0 });

function lostTouch(error) {
  throw error.name === "AbortError" ? error : silence();
}

// The connection may also drop part of the way through an answer.
const jsonOf = async (response) => JSON.parse(await response.text().catch(lostTouch));

/** `path` with a query. A list repeats its name, and an absent value is left out. */
export function withQuery(path, values) {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    [value ?? []].flat().map((each) => [name, each]),
  );
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/** Send a request, asking the user for a key as long as the service wants one. */
async function send(path, init = {}, transport = fetch) {
  const key = currentKey();
  const headers = { ...init.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await transport(path, { ...init, headers }).catch(lostTouch);
  const { status } = response;
  if (status < 502) connected();
  if (response.ok) return response;
  if (status === 401) {
    if (await replaceKey(key)) return send(path, init, transport);
    throw new Problem({ status, detail: "This service needs a key." });
  }
  // A proxy's refusal is no problem document.
  const problem = await response.json().catch(() => ({}));
  throw new Problem({ detail: `The server answered with status ${status}.`, ...problem, status });
}

/** It waits out a dropped connection. */
export const get = (path, signal) =>
  persisting(async () => jsonOf(await send(path, { signal })), signal);

export async function post(path, body, headers = {}) {
  const json = { "Content-Type": "application/json", ...headers };
  const init = body ? { headers: json, body: JSON.stringify(body) } : {};
  return jsonOf(await send(path, { method: "POST", ...init }));
}

export const remove = (path) => send(path, { method: "DELETE" });

/** Send a file or a form. fetch could not say how much of it has gone. */
export async function upload(path, body, { signal, onProgress }) {
  const transport = (_, { headers }) =>
    new Promise((resolve, reject) => {
      const request = new XMLHttpRequest();
      request.open("POST", path);
      for (const header of Object.entries(headers)) request.setRequestHeader(...header);
      request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
      request.onload = () => resolve(new Response(request.response, { status: request.status }));
      request.onerror = reject;
      request.onabort = () => reject(signal.reason);
      signal.addEventListener("abort", () => request.abort());
      request.send(body);
    });
  const headers = body instanceof File ? { "Content-Type": "application/octet-stream" } : {};
  return (await send(path, { headers }, transport)).json();
}

/** Save an answer as a file. A plain link could not carry the key. */
export async function download(path, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await send(path)).blob().catch(lostTouch));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** The data of each server-sent event. EventSource could not carry the key. */
export async function* events(path, signal) {
  const { body } = await send(path, { signal });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  // A connection that is lost, as when a laptop sleeps, may never say so.
  function read() {
    const timer = setTimeout(() => reader.cancel(), MOST_SILENT_MILLISECONDS);
    return reader
      .read()
      .catch(lostTouch)
      .finally(() => clearTimeout(timer));
  }
  let unfinished = "";
  for (let chunk = await read(); !chunk.done; chunk = await read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}
