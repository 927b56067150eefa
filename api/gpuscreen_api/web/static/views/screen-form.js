// Choose a question, and the options that go with it.

import { sheetColumns } from "../datasets.js";
import { card, fill, h, whileBusy } from "../dom.js";
import { asChoices, Fields } from "../form.js";
import { PAGE_DEFAULTS, start, wordsFor } from "../jobs.js";
import { callOf, jobCalls, optionsOf } from "../schema.js";
import { KINDS } from "../words.js";
import { furtherData } from "./further-data.js";

// Members of a JSON body that hold data, and so are no options.
const NOT_OPTIONS = ["treatment_names", "z", "p", "scores", "ids"];
const FOR_MATRICES = [
  "groups",
  "compare",
  "outcome",
  "covariates",
  "factors",
  "continuous",
  "moderated",
  "permutations",
  "seed",
  "skip_samples",
];
const FOR_TABLES = [
  "kind",
  "df",
  "p_sides",
  "column",
  "id_column",
  "plate",
  "reference",
  "replicate_by",
];
const ERROR_RATES = ["alpha", "mdr", "fdr", "capacity", "planned_stages"];
const CUTS = [
  ["alpha", "By the chance of any false discovery"],
  ["fdr", "By the share of false findings"],
  ["rho", "At a correlation that I give"],
  ["top", "To keep the strongest pairs"],
];
const FIRST_CUT = { alpha: 0.05, fdr: 0.05, rho: 0.8, top: 1000 };

// What was entered for each file, by its digest. It outlasts a new reading and the Back button.
const drafts = new Map();

/** Menus in place of text boxes, for the options that name the dataset's columns. */
function columnMenus(dataset) {
  const { holds, columns } = dataset;
  // Most of the annotations in a GEO file are the same for every sample.
  const varies = (name) => dataset.sample_info_levels[name] > 1;
  const choices = asChoices(
    holds === "table" ? columns.map(({ name }) => name) : sheetColumns(dataset).filter(varies),
  );
  const numeric = asChoices(
    (columns ?? []).filter(({ type }) => type === "number").map(({ name }) => name),
  );
  const needsSheet = !choices.length && { blank: "Attach a sample sheet first" };
  return {
    by: { choices, ...needsSheet },
    groups: { choices, ...needsSheet },
    covariates: choices.length ? { choices } : {},
    factors: choices.length ? { choices } : {},
    continuous: choices.length ? { choices } : {},
    column: {
      choices: numeric,
      help: "Tick none to have it found by its name, or several for replicates.",
    },
    moderated: {
      type: "string",
      blank: "For small groups",
      choices: [
        [true, "Always"],
        [false, "Never"],
      ],
    },
    id_column: { choices },
    plate: { choices },
    replicate_by: { choices },
    where: holds === "table" ? { label: "Only rows where" } : {},
  };
}

/** The ways to set the threshold exclude each other, so one input shows at a time. */
function cutInputs(fields) {
  const choices = CUTS.filter(([name]) => name in fields.options);
  const given = choices.find(([name]) => name in fields.initial)?.[0];
  const chooser = new Fields({}, { cut: given }).field("cut", {
    label: "Set the threshold",
    choices,
    required: true,
  });
  const menu = chooser.querySelector("select");
  fields.initial = { ...FIRST_CUT, ...fields.initial };
  const inputs = choices.map(([name]) => fields.field(name));
  menu.onchange = () => {
    for (const [k, input] of inputs.entries()) input.hidden = k !== menu.selectedIndex;
  };
  menu.onchange();
  return [chooser, inputs];
}

/** The column that `name` picks, and those of its groups to compare, which follow the column. */
function groupInputs(name, changes, fields, { sample_info: info }, field) {
  const [menu, compare] = [field(name), h("div")];
  function offerLevels() {
    const column = fields.values()[name];
    const choices = asChoices(Object.keys(info?.[column] ?? {}));
    compare.hidden = !column;
    fill(compare, fields.field("compare", { choices, ...changes }));
  }
  menu.onchange = () => {
    fields.initial = {};
    offerLevels();
  };
  offerLevels();
  return [menu, compare];
}

function mainInputs({ group }, fields, dataset, further) {
  const menus = columnMenus(dataset);
  const field = (name) => name in fields.options && fields.field(name, menus[name]);
  const groups = (name, changes) =>
    name in fields.options && groupInputs(name, changes, fields, dataset, field);
  const where = sheetColumns(dataset).length > 0 && field("where");
  if (group === "screens") {
    const treatments = groups("by", { help: "Tick none to use them all." });
    return [treatments, further?.element, field("variables"), where, cutInputs(fields)];
  }
  const two = { label: "The two groups", pair: ["Baseline", "Other group"] };
  const scores =
    dataset.holds === "matrix"
      ? [groups("groups", two), field("outcome"), field("covariates"), where]
      : [field("column"), field("kind")];
  return [further?.element, scores, ERROR_RATES.map(field)];
}

// How to ask for the datasets after the first, by the field of the request that takes them.
const FURTHER = {
  b: { label: "Second matrix", most: 1, help: "Its samples are matched to these by name." },
  treatments: { label: "Or a file for each other treatment", help: "This file is then the first." },
  stages: { label: "Later stages, in order", help: "This file is the first stage." },
};

function inputsOf({ inputs }, datasets) {
  const fieldOf = (k) => (datasets.length > 1 && inputs[0].several) || inputs[k].name;
  return datasets.map(({ id, name }, k) => ({ field: fieldOf(k), dataset: id, name }));
}

/** The inputs of one question, as `{fields, elements, others()}`. */
function optionsPanel(call, dataset, stored, { options, others }) {
  const fields = new Fields(optionsOf("post", call.path), options ?? PAGE_DEFAULTS);
  const name = call.inputs[0].several ?? call.inputs[1]?.name;
  const further =
    name && furtherData({ label: name, ...FURTHER[name], dataset, stored, chosen: others ?? [] });
  const unused = dataset.holds === "matrix" ? FOR_TABLES : FOR_MATRICES;
  const without = [...NOT_OPTIONS, ...(call.group === "screens" ? [] : unused)];
  const elements = [
    h("div.fields", {}, mainInputs(call, fields, dataset, further)),
    fields.rest("More options", { without, changes: columnMenus(dataset) }),
  ];
  return { fields, elements, others: () => further?.read() ?? [] };
}

function questions(legend, kinds, chosen) {
  function choice(kind) {
    const { question, about } = wordsFor(kind);
    return h(
      "label.question",
      {},
      h("input", { type: "radio", name: "question", value: kind, checked: kind === chosen }),
      h("span", {}, h("strong", {}, question), h("span.help", {}, about)),
    );
  }
  return h("fieldset", {}, h("legend", {}, legend), h("div.questions", {}, kinds.map(choice)));
}

/** The kinds of job that suit a dataset, under their headings and in the order of KINDS. */
function kindsFor({ holds }) {
  const all = [...new Set([...Object.keys(KINDS), ...jobCalls().map(({ name }) => name)])];
  const inGroup = (group) =>
    all.filter((kind) => callOf(kind).group === group && callOf(kind).inputs.length);
  if (holds !== "matrix") return { "Hits among the scores": inGroup("mixture") };
  const inOneStage = inGroup("mixture").filter((kind) => !callOf(kind).inputs[0].several);
  return {
    Correlation: inGroup("screens"),
    "Hits: genes that differ between groups, or follow a trait": inOneStage,
  };
}

function draftOf(dataset, like) {
  const draft = drafts.get(dataset.digest) ?? { entered: {} };
  if (like) {
    const others = like.request.inputs.slice(1).map(({ dataset: id, name }) => ({ id, name }));
    draft.kind = like.kind;
    draft.entered[like.kind] = { options: like.request.options, others };
  }
  drafts.set(dataset.digest, draft);
  return draft;
}

/** `stored` are the user's datasets, and `like` is a job whose options to start from. */
export function screenForm({ dataset, stored, like }) {
  const groups = kindsFor(dataset);
  const offered = Object.values(groups).flat();
  const draft = draftOf(dataset, like);
  const [holder, errorPlace] = [h("div.stack"), h("div")];
  let panel;

  function choose(kind) {
    draft.kind = kind;
    panel = optionsPanel(callOf(kind), dataset, stored, draft.entered[kind] ?? {});
    fill(holder, panel.elements);
    fill(errorPlace, panel.fields.error);
  }

  function onchange({ target }) {
    if (target.name === "question") choose(target.value);
    else draft.entered[draft.kind] = { options: panel.fields.values(), others: panel.others() };
  }

  const run = h("button.primary", {}, "Run the screen");
  function onsubmit(event) {
    event.preventDefault();
    const { fields, others } = panel;
    const request = {
      inputs: inputsOf(callOf(draft.kind), [dataset, ...others()]),
      options: fields.values(),
    };
    if ("by" in fields.options && !request.options.by && !others().length) {
      const message = "by is not set. Choose the column of treatments, or a file for each.";
      fields.showError({ message }).focus();
      return;
    }
    fields.clearErrors();
    whileBusy(run, () =>
      start(draft.kind, request).catch((error) => fields.showError(error)?.focus()),
    );
  }

  choose(offered.includes(draft.kind) ? draft.kind : offered[0]);
  if (like?.status === "failed") panel.fields.showError({ message: like.error.detail });
  const choices = Object.entries(groups).map(([legend, kinds]) =>
    questions(legend, kinds, draft.kind),
  );
  const form = h(
    "form.stack",
    { onchange, onsubmit },
    choices,
    holder,
    h("div.run", {}, run, errorPlace),
  );
  return card("What do you want to know?", form);
}
