// A job's address: its progress, then a view of its result or the reason why there is none.

import { get } from "../api.js";
import { card, errorBox, failure, fill, h, heading, message } from "../dom.js";
import { loadPlotly } from "../figure.js";
import { date } from "../format.js";
import { isOver } from "../jobs.js";
import { formAddress } from "../questions.js";
import { settingsOf, titleOf } from "../titles.js";
import { subjectOf } from "./result/addresses.js";
import { comparisonView } from "./result/comparison.js";
import { hasGenes } from "./result/frame.js";
import { geneView } from "./result/gene.js";
import { moduleView } from "./result/module.js";
import { overview } from "./result/overview.js";
import { pairView } from "./result/pair.js";
import { progressOf } from "./result/progress.js";

// These are fetched whole, and the rest a page at a time.
const SMALL_TABLES = ["columns", "levels", "modules"];
// A view takes `{job, path, result, account}` with the small tables, its subject and a signal.
const VIEWS = { gene: geneView, pair: pairView, module: moduleView, comparison: comparisonView };

/** The last result that was opened. Its overview is kept as it was left, for the way back. */
let last;

async function opened(job, signal) {
  if (last?.shown.job.id === job.id) return last;
  const path = `v1/jobs/${job.id}`;
  // In turn, so that one of the service's processes loads the result and answers both.
  const result = await get(`${path}/result?rows=0`, signal);
  const account = await get(`${path}/figures`, signal);
  const shown = { job, path, result, account };
  for (const table of SMALL_TABLES.filter((name) => hasGenes(result) && name in result.tables))
    shown[table] = (await get(`${path}/${table}?limit=10000`, signal)).items;
  last?.closing.abort();
  last = { shown, closing: new AbortController(), scrolled: 0 };
  return last;
}

const headingOf = (job, ...actions) =>
  heading(titleOf(job), [...settingsOf(job), date(job.created)].join(" · "), actions);

function overviewOf(kept, signal) {
  if (!kept.elements) {
    const { actions, elements } = overview(kept.shown, kept.closing.signal);
    kept.elements = [headingOf(kept.shown.job, actions), elements];
  }
  signal.addEventListener("abort", () => {
    kept.scrolled = scrollY;
  });
  requestAnimationFrame(() => scrollTo(0, kept.scrolled));
  return kept.elements;
}

function noResult(job) {
  const failed = job.status === "failed";
  const href = formAddress(job);
  return card(
    failed ? "The screen failed" : "The screen was cancelled",
    failed && fill(errorBox(), message(job.error.detail)),
    href && h("div.row", {}, h("a.primary", { href }, "Back to the options")),
  );
}

async function ended(job, query, signal) {
  if (job.status !== "succeeded") return [headingOf(job), noResult(job)];
  const kept = await opened(job, signal);
  const subject = subjectOf(query);
  return subject ? VIEWS[subject.view](kept.shown, subject, signal) : overviewOf(kept, signal);
}

export async function jobView({ id, query, signal }) {
  const job = await get(`v1/jobs/${id}`, signal);
  // Ready by the time that the result is. A figure reports it if this fails.
  loadPlotly().catch(() => {});
  // Anything else may have changed the data since, such as a new sample sheet.
  signal.addEventListener("abort", () => {
    if (location.hash.startsWith(`#/jobs/${id}`)) return;
    last?.closing.abort();
    last = null;
  });
  if (isOver(job)) return ended(job, query, signal);
  const { element, over } = progressOf(job, signal);
  const body = h("div.stack", {}, headingOf(job), element);
  over
    .then(async (done) => fill(body, await ended(done, query, signal)))
    .catch((error) => fill(body, headingOf(job), failure(error)));
  return body;
}
