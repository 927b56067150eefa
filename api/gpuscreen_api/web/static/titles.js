// What a job ran, on what, and with which settings.

import { plural, sentenceCase } from "./format.js";
import { PAGE_DEFAULTS, QUESTIONS, questionOf } from "./questions.js";
import { callOf, inputsOf } from "./schema.js";
import { settingText } from "./words.js";

const MOST_LISTED = 3;

const listed = (value) => [value ?? []].flat();

function inWords(names) {
  const rest = names.length > MOST_LISTED + 1 ? names.length - MOST_LISTED : 0;
  const shown = rest ? [...names.slice(0, MOST_LISTED), `${rest} more`] : names;
  return new Intl.ListFormat("en-GB").format(shown);
}

function groupsText({ by, groups, compare, outcome }, kind) {
  const [column, levels] = [by ?? groups, listed(compare)];
  if (!column) return outcome && `following ${outcome}`;
  if (!levels.length) return `by ${column}`;
  const isPair = kind !== "persistent" && levels.length === 2;
  return `${column} ${isPair ? `${levels[1]} against ${levels[0]}` : inWords(levels)}`;
}

/** Such as "Correlated genes in bladder.tsv, adjusted for batch". */
export function titleOf(job) {
  const { options } = job.request;
  const title = QUESTIONS[questionOf(job)]?.title ?? sentenceCase(job.kind);
  const files = inputsOf(job).data.map(({ name }) => name ?? "unnamed data");
  const { covariates, remove_pcs: components, where, skip_samples: skipped, variables } = options;
  const adjusted = [
    ...listed(covariates),
    ...(components ? [plural(components, "component")] : []),
  ];
  return [
    files.length ? `${title} in ${inWords(files)}` : title,
    variables && `for ${inWords(listed(variables))}`,
    groupsText(options, job.kind),
    where && `where ${inWords(listed(where))}`,
    skipped && `without ${inWords(listed(skipped))}`,
    adjusted.length > 0 && `adjusted for ${inWords(adjusted)}`,
  ]
    .filter(Boolean)
    .join(", ");
}

/** Each setting that a job was given, in the words of the form. */
export function settingsOf(job) {
  const { options } = job.request;
  const { fixed = {} } = QUESTIONS[questionOf(job)] ?? {};
  const isOfScores = callOf(job.kind).group === "mixture" && !options.groups && !options.outcome;
  const named = inputsOf(job).keywords.filter(({ name }) => name);
  return [...Object.entries(options), ...named.map(({ field, name }) => [field, name])]
    .filter(([name]) => !(name in PAGE_DEFAULTS || name in fixed))
    .map(([name, value]) => settingText(name, value, isOfScores ? "table" : "matrix"));
}
