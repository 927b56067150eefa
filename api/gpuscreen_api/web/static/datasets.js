// What the page says about a stored dataset.

import { get } from "./api.js";
import { plural } from "./format.js";

export const DATASETS = "v1/datasets";

/** A dataset as the user has it now, with the latest sample sheet. */
export const currentOf = (id, signal) => get(`${DATASETS}/${id}`, signal);

export const nameOf = (dataset) => dataset.name ?? "Unnamed data";

export const shapeOf = ({ holds, n, p }) =>
  holds === "matrix"
    ? `${plural(p, "gene")} by ${plural(n, "sample")}`
    : `${plural(n, "row")} by ${plural(p, "column")}`;

/** The sample sheet's columns. Those that put the samples into groups come first. */
export function sheetColumns({ n, sample_info_levels: levels }) {
  const makesGroups = (name) => levels[name] > 1 && levels[name] < n;
  return Object.keys(levels ?? {}).sort((a, b) => makesGroups(b) - makesGroups(a));
}
