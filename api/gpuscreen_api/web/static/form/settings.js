// Everything that decides a screen. The controls, the chips beside Run, the page's address and the
// job that is submitted are all derived from it, so that they cannot disagree.

import { CUTS, PAGE_DEFAULTS } from "../questions.js";
import { labelOf, settingText } from "../words.js";
import { Entries } from "./entries.js";
import { cutsOf, optionsFor, questionCalled, questionsFor } from "./options.js";

/** How the files after the first are asked for, by the field of the request that takes them. */
export const FURTHER = {
  b: { label: "Second matrix", most: 1, help: "Its samples are matched to these by name." },
  treatments: { label: "Or a file for each other group", help: "This file is then the first." },
  stages: { label: "Later stages, in order", help: "This file is the first stage." },
  gene_sets: {
    label: "Gene sets",
    most: 1,
    holds: "gene_sets",
    help: "A GMT file, such as MSigDB's hallmarks, to name the modules by.",
  },
};

const without = (names) => Object.fromEntries(names.map((name) => [name, undefined]));

/** A chip for each option that has a value or a faulty entry. Only an entry can be removed. */
function chipsOf(entries, options, { holds, prefix = "" }) {
  const { values, problems } = entries.read(options);
  const isShown = ({ name, start }) =>
    name in PAGE_DEFAULTS
      ? entries.shown(options[name]) !== start
      : name in values || (name in problems && entries.has(name));
  return Object.values(options)
    .filter(isShown)
    .map(({ name }) => ({
      name,
      text: prefix + settingText(name, name in values ? values[name] : entries.get(name), holds),
      isFaulty: name in problems,
      remove: entries.applies(options[name]) && (() => entries.set({ [name]: undefined })),
    }));
}

/** The entries are the options of every question, so a change of question loses none. */
export class Settings extends Entries {
  #question;
  /** The further Sources, by the field of the request that takes them. */
  #files = new Map();
  #changed = () => this.set({});

  /** `source` is the page's own file, a Source. */
  constructor(source) {
    super();
    this.source = source;
    source.addEventListener("change", this.#changed);
  }

  get dataset() {
    return this.source.dataset;
  }

  get question() {
    const offered = Object.values(questionsFor(this.dataset)).flat();
    return offered.find(({ name }) => name === this.#question) ?? offered[0];
  }

  /** The calls on scores have their own name for the column of groups, which follows. */
  ask(name) {
    this.#question = name;
    const [from, to] =
      questionCalled(name).call?.group === "mixture" ? ["by", "groups"] : ["groups", "by"];
    super.set(this.has(from) ? { [from]: undefined, [to]: this.get(from) } : {});
  }

  /** The groups to compare belong to their column, and go when it changes. */
  set(changes) {
    super.set({
      ...(("by" in changes || "groups" in changes) && without(["compare"])),
      ...changes,
    });
  }

  /** The way in which the threshold is set, if the question has one. */
  get cut() {
    const cuts = cutsOf(this.question);
    return cuts.find((name) => this.has(name)) ?? cuts[0];
  }

  /** Without a `value`, it takes the one that it starts at. */
  setCut(name, value) {
    const start = this.question.starts?.[name] ?? CUTS[name].start;
    const isUsual = name === cutsOf(this.question)[0] && (value ?? start) === start;
    this.set({ ...without(cutsOf(this.question)), [name]: isUsual ? undefined : (value ?? start) });
  }

  /** How this question takes further files, as `{field, label, help, holds, most}`, if it does. */
  get further() {
    const { name, call } = this.question;
    const [first, second] = [...call.inputs, ...call.keyword_inputs];
    const field = first.several ?? second?.name;
    const most = name === "differential" ? 1 : Number.POSITIVE_INFINITY;
    return FURTHER[field] && { field, most, holds: this.dataset.holds, ...FURTHER[field] };
  }

  /** The further Sources that the question uses. */
  get others() {
    const { field, holds, most } = this.further ?? {};
    const given = this.#files.get(field) ?? [];
    return given.filter(({ dataset }) => dataset.holds === holds).slice(0, most);
  }

  setFiles(field, sources) {
    this.#files.set(field, sources);
    for (const source of sources) source.addEventListener("change", this.#changed);
    this.#changed();
  }

  get sources() {
    return [this.source, ...this.others];
  }

  get options() {
    const { dataset, sources, cut } = this;
    return optionsFor(this.question, { dataset, entries: this, files: sources.length, cut });
  }

  /** The job to submit, as `{kind, request}`, and the `problems` that must be put right first. */
  job() {
    const { call, fixed } = this.question;
    const { values, problems } = this.read(this.options);
    const { sources } = this;
    const [{ name: first, several }] = call.inputs;
    const fieldOf = (k) => (k || (several && sources.length > 1) ? this.further.field : first);
    const inputs = sources.map(({ dataset, name }, k) => ({
      field: fieldOf(k),
      dataset: dataset.id,
      name,
    }));
    return { kind: call.name, request: { inputs, options: { ...fixed, ...values } }, problems };
  }

  /** Whatever makes this job other than the default, each as `{name, text, isFaulty, remove}`. */
  chips() {
    const { holds } = this.dataset;
    const reading = (source, prefix) => chipsOf(source, source.options, { holds, prefix });
    const file = (source) => ({
      name: this.further.field,
      text: `With ${source.name}`,
      remove: () =>
        this.setFiles(
          this.further.field,
          this.others.filter((each) => each !== source),
        ),
    });
    return [
      ...reading(this.source),
      ...this.others.flatMap((each) => [file(each), ...reading(each, `${each.fileName}: `)]),
      ...chipsOf(this, this.options, { holds }),
    ];
  }

  /** The labels of what was entered for another question, and is kept for a return to it. */
  unused() {
    const { options, others } = this;
    const isUsed = (name) => name in options && this.applies(options[name]);
    const names = Object.keys(this.toJSON()).filter((name) => !isUsed(name));
    const files = [...this.#files.values()].flat().filter((each) => !others.includes(each));
    return [
      ...names.map((name) => labelOf(name, this.dataset.holds)),
      ...files.map(({ name }) => name),
    ];
  }

  /** The query of an address that opens the form as it is now. */
  query() {
    const entered = JSON.stringify(this);
    const files = [...this.#files].map(([field, some]) => [
      field,
      some.map(({ dataset }) => dataset.id),
    ]);
    return {
      question: this.#question,
      settings: entered === "{}" ? null : entered,
      ...Object.fromEntries(files),
    };
  }
}
