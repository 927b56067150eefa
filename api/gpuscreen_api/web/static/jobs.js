// Starting and following jobs.

import { events, post, silence } from "./api.js";
import { persisting } from "./connection.js";
import { callOf } from "./schema.js";

export const isOver = ({ status }) => status !== "queued" && status !== "running";

/** Whether max_edges cut the pairs short. `edges_truncated` also counts an answer's own cut. */
export const lacksPairs = ({ tables, n_edges }) => tables.edges?.rows < n_edges;

/** The JSON body of a job's request. */
export function bodyOf(kind, { inputs, options, treatment_names }) {
  const body = {};
  for (const { field, dataset, name, sample_info } of inputs) {
    const matrix = { dataset, ...(name && { name }), ...(sample_info && { sample_info }) };
    const isList = callOf(kind).inputs.some(({ several }) => several === field);
    body[field] = isList ? [...(body[field] ?? []), matrix] : matrix;
  }
  return { ...body, ...(treatment_names && { treatment_names }), ...options };
}

/** Start a job, and go to its address. Its key makes it safe to send again if no answer comes. */
export async function start(kind, request) {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const headers = { Prefer: "respond-async", "Idempotency-Key": key };
  const leaving = new AbortController();
  addEventListener("hashchange", () => leaving.abort(), { once: true });
  const submit = () => post(callOf(kind).path, bodyOf(kind, request), headers);
  location.hash = `#/jobs/${(await persisting(submit, leaving.signal)).id}`;
}

/** Resolve to the job once it is over. The job outlives a lost connection or a restart. */
export const follow = (id, onChange, signal) =>
  persisting(async () => {
    for await (const job of events(`v1/jobs/${id}/events`, signal)) {
      if (isOver(job)) return job;
      onChange(job);
    }
    throw silence();
  }, signal);
