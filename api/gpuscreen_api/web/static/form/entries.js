// What the user has entered, and the values that it stands for. Controls hold no state of their own.

import { readNumber } from "./numbers.js";

export const listed = (value) => (value === undefined ? [] : [value].flat());

/** A list with nothing in it is no entry. */
export const orNothing = (list) => (list.some(Boolean) ? list : undefined);

export const isNumeric = ({ type }) => type === "number" || type === "integer";

const isBlank = (entered) => listed(entered).every((each) => String(each).trim() === "");

function readPair(names) {
  if (names.length !== 2 || names.includes("")) throw new Error("Choose two groups, or neither.");
  if (names[0] === names[1]) throw new Error("Choose two different groups.");
  return names;
}

/** `option.needed` is the advice if it is blank, and `option.unknown` if it is none of the choices. */
function valueFrom(entered, option) {
  if (isBlank(entered)) {
    if (option.needed) throw new Error(option.needed);
    return undefined;
  }
  if (isNumeric(option)) return readNumber(entered, option);
  if (option.pair) return readPair(listed(entered));
  const values = listed(entered).map((each) => (typeof each === "string" ? each.trim() : each));
  const isOffered = (value) => option.choices.some(([each]) => each === value);
  if (option.unknown && !values.every(isOffered)) throw new Error(option.unknown);
  return values.length > 1 ? values : values[0];
}

/** Entries by the name of their option. It sends "change" after each edit. */
export class Entries extends EventTarget {
  #entered;

  constructor(entered = {}) {
    super();
    this.#entered = new Map(Object.entries(entered));
  }

  has(name) {
    return this.#entered.has(name);
  }

  get(name) {
    return this.#entered.get(name);
  }

  /** An entry of undefined is removed. */
  set(changes) {
    for (const [name, entered] of Object.entries(changes)) {
      if (entered === undefined) this.#entered.delete(name);
      else this.#entered.set(name, entered);
    }
    this.dispatchEvent(new Event("change"));
  }

  toJSON() {
    return Object.fromEntries(this.#entered);
  }

  /** Whether the option has an entry that it can take. Two calls may offer different choices. */
  applies(option) {
    const isOffered = (value) => !option.enum || option.enum.includes(value);
    return this.has(option.name) && listed(this.get(option.name)).every(isOffered);
  }

  /** What an option's control shows. `option.start` is the page's own default. */
  shown(option) {
    return this.applies(option) ? this.get(option.name) : option.start;
  }

  /** The `values` of some options, less the service's defaults, and the `problems` of the others. */
  read(options) {
    const [values, problems] = [{}, {}];
    for (const option of Object.values(options)) {
      try {
        const value = valueFrom(this.shown(option), option);
        if (value !== undefined && value !== option.default) values[option.name] = value;
      } catch (problem) {
        problems[option.name] = problem.message;
      }
    }
    return { values, problems };
  }
}
