// Show the view that the address names.

import { failure, fill, h, latest, showControl } from "./dom.js";
import { loadSchema } from "./schema.js";
import { datasetView } from "./views/dataset.js";
import { historyView } from "./views/history.js";
import { jobView } from "./views/job.js";
import { plannerView } from "./views/planner.js";
import { startView } from "./views/start.js";

// A view takes `{id, query, signal}` and gives its elements. `signal` aborts when it is left.
const VIEWS = new Map([
  ["", startView],
  ["datasets", datasetView],
  ["jobs", jobView],
  ["history", historyView],
  ["planner", plannerView],
]);

const main = document.querySelector("main");

async function contentOf(address, signal) {
  const parts = address.match(/^(?:#\/?(\w*)(?:\/([\w-]+))?(?:\?(.*))?)?$/);
  const [, name = "", id, query] = parts ?? [];
  if (!parts || !VIEWS.has(name)) throw new Error("There is no page at this address.");
  for (const link of document.querySelectorAll(".masthead nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  await loadSchema();
  return VIEWS.get(name)({ id, query: new URLSearchParams(query), signal });
}

const instead = (error) => [h("h1", {}, "This page cannot be shown"), failure(error)];

const show = latest(async (signal) => {
  for (const dialog of document.querySelectorAll("dialog.wide, dialog.medium")) dialog.close();
  const content = await contentOf(location.hash, signal).catch(instead);
  if (signal.aborted) return;
  fill(main, content);
  document.title = `${main.querySelector("h1").textContent} · gpuscreen`;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  const control = new URLSearchParams(location.hash.split("?")[1]).get("focus");
  if (control) showControl(control) || showControl("question");
});

addEventListener("hashchange", show);
// A file that misses the drop zone would otherwise replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
show();
