// A file's page: how it was read, its samples, and the question to ask of it.

import { get } from "../api.js";
import { shapeOf, UPLOADS } from "../datasets.js";
import { addressKeeper, card, debounced, h, heading, newId, redrawn } from "../dom.js";
import { loadPlotly } from "../figure.js";
import { addressOf, settingsAt } from "../form/address.js";
import { Source } from "../form/source.js";
import { attachments, reading } from "./dataset/file.js";
import { questionForm } from "./dataset/question.js";
import { runBar } from "./dataset/run.js";
import { samples } from "./dataset/samples.js";

async function storedSources(signal) {
  const { items } = await get(UPLOADS, signal);
  return items.flatMap(({ name, current }) => current.map((dataset) => new Source(dataset, name)));
}

function fileCards(source) {
  const preview = card("How it was read", reading(source, { isFirst: true }));
  if (source.dataset.holds !== "matrix") return preview;
  return h("div.halves", {}, preview, h("div.stack", {}, attachments(source, card)));
}

export async function datasetView(address) {
  const { query, signal } = address;
  const like =
    query.has("like") && (await get(`v1/jobs/${encodeURIComponent(query.get("like"))}`, signal));
  const [settings, stored] = await Promise.all([settingsAt(address, like), storedSources(signal)]);
  const { source } = settings;
  // Ready by the time that a result is. A figure reports it if this fails.
  loadPlotly().catch(() => {});

  const keep = addressKeeper(signal);
  const remember = () => keep(addressOf(settings));
  // Browsers limit how often an address may be replaced.
  settings.addEventListener("change", debounced(remember));
  const [id, { elements, insist }] = [newId(), questionForm(settings, stored)];
  const bar = runBar(settings, { form: id, insist, onLeave: remember });
  if (like?.status === "failed") bar.showError(like.error.detail);
  function onsubmit(event) {
    event.preventDefault();
    bar.submit();
  }

  const title = () => ({ elements: heading(source.name, shapeOf(source.dataset)) });
  return [
    redrawn(source, () => source.dataset, title),
    redrawn(
      source,
      () => source.dataset.holds,
      () => ({ elements: fileCards(source) }),
    ),
    samples(settings, signal, bar.showSamples),
    card("What do you want to know?", h("form.stack", { id, onsubmit }, elements)),
    bar.element,
  ];
}
