// The names of downloads.

import { titleOf } from "../../titles.js";

const MOST_CHARACTERS = 120;
const SUFFIXES = /(\.[a-z][a-z\d]{0,6})+$/i;
// Without these, "age<30" and "age>30" would give one name.
const SIGNS = { "!=": "not", "<=": "up to", ">=": "from", "<": "under", ">": "over" };

export const slug = (text) =>
  text
    .replace(/!=|[<>]=?/g, (sign) => ` ${SIGNS[sign]} `)
    .replace(/[^\p{L}\p{N}_]+/gu, "-")
    .slice(0, MOST_CHARACTERS)
    .replace(/^-|-$/g, "");

/** The job's title, then the start of its id, since two thresholds share a title. */
export function fileStem(job) {
  const inputs = job.request.inputs.map((each) => ({
    ...each,
    name: each.name?.replace(SUFFIXES, ""),
  }));
  const title = titleOf({ ...job, request: { ...job.request, inputs } });
  return `${slug(title[0].toLowerCase() + title.slice(1))}-${job.id.slice(0, 4)}`;
}
