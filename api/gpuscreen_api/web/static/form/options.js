// Which questions suit a dataset, and which options each of them offers.

import { sheetColumns } from "../datasets.js";
import { CUTS, PAGE_DEFAULTS, QUESTIONS } from "../questions.js";
import { callOf, jobCalls, optionsOf } from "../schema.js";
import { labelOf } from "../words.js";
import { asChoices } from "./fields.js";

// Members of a JSON body that hold data, and so are no options.
const NOT_OPTIONS = ["treatment_names", "z", "p", "scores", "ids"];
// Options of the calls on scores that only one kind of data can use.
const ONLY_FOR = {
  matrix: [
    ...["groups", "compare", "outcome", "covariates", "factors", "continuous"],
    ...["moderated", "permutations", "seed", "skip_samples"],
  ],
  table: ["kind", "df", "p_sides", "column", "id_column", "plate", "reference", "replicate_by"],
};

/** The entry of QUESTIONS, with its `call`. A call that has no entry is asked by its summary. */
export function questionCalled(name) {
  const call = callOf(QUESTIONS[name]?.kind ?? name);
  return { name, call, ...(QUESTIONS[name] ?? { title: name, question: call?.summary }) };
}

/** The questions that suit a dataset, under their headings. */
export function questionsFor({ holds }) {
  const screens = jobCalls().filter(({ group }) => group === "screens");
  const all = [...new Set([...Object.keys(QUESTIONS), ...screens.map(({ name }) => name)])]
    .map(questionCalled)
    .filter(({ question }) => question);
  const ofScores = all.filter(({ call }) => call.group === "mixture");
  if (holds === "table") return { "Hits among the scores": ofScores };
  return {
    Correlation: all.filter((each) => !ofScores.includes(each)),
    "Hits: genes that differ between groups, or follow a trait": ofScores.filter(
      ({ call }) => !call.inputs[0].several,
    ),
  };
}

/** The names of the ways in which a question's threshold can be set. */
export function cutsOf({ call, cuts = Object.keys(CUTS) }) {
  const options = optionsOf("post", call.path);
  return call.group === "screens" ? cuts.filter((name) => name in options) : [];
}

/** Menus in place of text boxes, for the options that name columns of a table of scores. */
function tableControls({ columns }) {
  const names = (some) => asChoices(some.map(({ name }) => name));
  const anyColumn = { choices: names(columns), unknown: "The table has no such column." };
  return {
    column: {
      choices: names(columns.filter(({ type }) => type === "number")),
      help: "Tick none to have it found by its name, or several for replicates.",
    },
    direction: { blank: "Not known", help: "Whether hits score high or low, if you know." },
    id_column: {
      ...anyColumn,
      help: "What names a row, such as its gene, or its plate and well together.",
    },
    plate: anyColumn,
    replicate_by: anyColumn,
    reference: {
      placeholder: "Such as Content=neg",
      help: "The wells that set each plate's centre and spread. Leave it empty for all of them.",
    },
  };
}

/** Likewise, for the options that name columns of the sample sheet. */
function sheetControls(dataset, call) {
  // Most of the annotations in a GEO file are the same for every sample.
  const varies = (name) => dataset.sample_info_levels[name] > 1;
  const choices = asChoices(sheetColumns(dataset).filter(varies));
  const oneColumn = {
    choices,
    blank: choices.length ? "Not set" : "Attach a sample sheet first",
    unknown: "The sample sheet has no such column.",
  };
  return {
    by: oneColumn,
    groups: oneColumn,
    covariates: {
      choices,
      others: call.group !== "mixture" && (choices.length ? "Or a gene's name" : "A gene's name"),
    },
    sample_weights: {
      choices: [["auto", "Estimate them"], ...choices],
      help: "Counts noisy samples for less, by an estimate or by a column of the sample sheet.",
    },
    factors: { choices },
    continuous: { choices },
    moderated: {
      blank: "For small groups",
      choices: [
        [true, "Always"],
        [false, "Never"],
      ],
    },
  };
}

/** The options that say which samples are set against which. Some of them are needed. */
function groupControls({ name, call }, { dataset, entries, files }) {
  const levels = dataset.sample_info?.[entries.get("by") ?? entries.get("groups")];
  const two = { label: "The two groups", pair: ["Baseline", "Other group"], help: null };
  const needed = (advice, ...instead) => ({ needed: !instead.some(Boolean) && advice });
  return {
    by: needed("Choose the column of groups, or give a file for each group.", files > 1),
    groups: needed("Choose the column of groups, or a gene or trait.", entries.has("outcome")),
    variables: name === "cross" && {
      ...needed("Name some genes, or choose a second matrix.", files > 1),
      help: "By name or symbol. They are tested against the second matrix, or else against the rest.",
    },
    compare: levels && {
      choices: asChoices(Object.keys(levels)),
      ...(name === "differential" || call.group === "mixture"
        ? two
        : { help: "Tick none to use them all." }),
    },
  };
}

/** The options that a question offers for some `files`, of which `dataset` is the first. */
export function optionsFor(question, { dataset, entries, files, cut }) {
  const { call, fixed = {}, without = [] } = question;
  const { holds } = dataset;
  const controls = holds === "table" ? tableControls(dataset) : sheetControls(dataset, call);
  const groups = groupControls(question, { dataset, entries, files });
  const left = [
    ...[...NOT_OPTIONS, ...without, ...Object.keys(fixed)],
    ...(call.group === "mixture" ? ONLY_FOR[holds === "table" ? "matrix" : "table"] : []),
    ...(cut ? Object.keys(CUTS).filter((name) => name !== cut) : []),
    ...(groups.compare ? [] : ["compare"]),
    ...(files > 1 ? ["by", "compare"] : []),
  ];
  const described = (option) => ({
    ...option,
    label: labelOf(option.name, holds),
    start: PAGE_DEFAULTS[option.name],
    ...(option.name === cut && {
      start: question.starts?.[cut] ?? CUTS[cut].start,
      needed: "Enter a number.",
      help: CUTS[cut].help,
    }),
    // Direct links are a question of their own.
    ...(option.enum?.includes("partial") && {
      enum: option.enum.filter((value) => value !== "partial"),
      help: "The measure of correlation. Ranks resist outliers.",
    }),
    ...controls[option.name],
    ...groups[option.name],
  });
  const options = Object.values(optionsOf("post", call.path)).filter(
    ({ name }) => !left.includes(name),
  );
  return Object.fromEntries(options.map((option) => [option.name, described(option)]));
}
