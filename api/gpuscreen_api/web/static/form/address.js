// The settings live in the page's address. So Back and a reload restore them, a link can propose
// them, and any other way to a file starts clean.

import { get, withQuery } from "../api.js";
import { currentIn, DATASETS, UPLOADS } from "../datasets.js";
import { CUTS, PAGE_DEFAULTS, QUESTIONS, questionOf } from "../questions.js";
import { FURTHER, Settings } from "./settings.js";
import { Source } from "./source.js";

export const addressOf = (settings) =>
  withQuery(`#/datasets/${settings.dataset.id}`, settings.query());

const sourceOf = async (id, signal) => Source.of(await get(`${DATASETS}/${id}`, signal), signal);

/** A job's file as it was read, with any sample sheet that has been attached to it since. */
async function sourceOfJob(id, signal) {
  const own = await get(`${DATASETS}/${id}`, signal);
  const upload = await get(`${UPLOADS}/${own.digest}`, signal);
  const current = currentIn(upload, own);
  const isReadAlike = JSON.stringify(current.reading) === JSON.stringify(own.reading);
  const lostAny = ["sample_sheet", "annotation"].some((field) => own[field] && !current[field]);
  return new Source(isReadAlike && !lostAny ? current : own, upload.name);
}

function enter(settings, changes) {
  const cut = settings.cut && Object.keys(CUTS).find((name) => (changes[name] ?? null) !== null);
  settings.set(changes);
  if (cut) settings.setCut(cut, changes[cut]);
}

async function likeJob(job, query, signal) {
  const { inputs, options } = job.request;
  const sources = await Promise.all(inputs.map(({ dataset }) => sourceOfJob(dataset, signal)));
  const settings = new Settings(sources[0]);
  if (inputs.length > 1) settings.setFiles(inputs[1].field, sources.slice(1));
  settings.ask(questionOf(job));
  const implied = { ...PAGE_DEFAULTS, ...QUESTIONS[questionOf(job)]?.fixed };
  // To a job, null is the default, unless the default is a limit.
  const isGiven = ([name, value]) =>
    !(name in implied) && (value !== null || settings.options[name]?.default !== undefined);
  enter(settings, Object.fromEntries(Object.entries(options).filter(isGiven)));
  if (query.has("question")) settings.ask(query.get("question"));
  const changes = Object.entries(enteredIn(query)).map(([name, value]) => [
    name,
    value ?? undefined,
  ]);
  enter(settings, Object.fromEntries(changes));
  return settings;
}

function enteredIn(query) {
  try {
    return JSON.parse(query.get("settings")) ?? {};
  } catch {
    throw new Error("This address is cut short. Open the file from History.");
  }
}

/** The Settings that an address stands for. `like` is the job that it names, if any. */
export async function settingsAt({ id, query, signal }, like) {
  if (like) return likeJob(like, query, signal);
  if (!id) throw new Error("There is no page at this address.");
  const settings = new Settings(await sourceOf(id, signal));
  for (const field of Object.keys(FURTHER)) {
    const ids = query.getAll(field).map(encodeURIComponent);
    settings.setFiles(field, await Promise.all(ids.map((each) => sourceOf(each, signal))));
  }
  if (query.has("question")) settings.ask(query.get("question"));
  settings.set(enteredIn(query));
  return settings;
}
