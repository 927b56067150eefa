// What the page says about a stored dataset.

import { get } from "./api.js";
import { plural } from "./format.js";

export const DATASETS = "v1/datasets";
export const UPLOADS = "v1/uploads";

/** The upload's latest reading of the same worksheet as `dataset`. */
export const currentIn = (upload, dataset) =>
  upload.current.find(({ holds, part }) => holds === dataset.holds && part === dataset.part) ??
  dataset;

/** A dataset, with the columns of any sample sheet that has been attached to its file since. */
export async function currentOf(id, signal) {
  const dataset = await get(`${DATASETS}/${id}`, signal);
  const current = currentIn(await get(`${UPLOADS}/${dataset.digest}`, signal), dataset);
  if (current.variables_in !== dataset.variables_in) return dataset;
  const merged = (field) => ({ [field]: { ...dataset[field], ...current[field] } });
  return { ...dataset, ...merged("sample_info"), ...merged("sample_info_levels") };
}

export function shapeOf({ holds, n, p }) {
  if (holds === "gene_sets") return plural(n, "gene set");
  if (holds === "genes") return "A list of genes";
  if (holds === "table") return `${plural(n, "row")} by ${plural(p, "column")}`;
  return `${plural(p, "gene")} by ${plural(n, "sample")}`;
}

/** The sample sheet's columns, less that of the names. Those that make groups come first. */
export function sheetColumns({ n, corner, sample_info: info, sample_info_levels: levels }) {
  const makesGroups = (name) => levels[name] > 1 && levels[name] < n;
  const holdsNames = (name) =>
    levels[name] === n && corner.samples.every((sample) => Object.hasOwn(info[name], sample));
  return Object.keys(levels ?? {})
    .filter((name) => !holdsNames(name))
    .sort((a, b) => makesGroups(b) - makesGroups(a));
}
