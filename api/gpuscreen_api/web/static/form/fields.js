// The controls of options. Each shows what some Entries hold, and writes every edit back to them.

import { fill, h, message, newId } from "../dom.js";
import { labelOf, valueText } from "../words.js";
import { isNumeric, listed, orNothing } from "./entries.js";

export const asChoices = (names) => names.map((name) => [name, String(name)]);

const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** A name as it is written in a list, here and in the service's queries. */
export const asListItem = (name) =>
  /[,"\n]/.test(name) ? `"${name.replaceAll('"', '""')}"` : name;

// A control is made from an option and `enter(value)`, and is `{element, show(value)}`.

function checkbox(option, enter) {
  const usual = option.start ?? option.default;
  const onchange = () => enter(element.checked === usual ? undefined : element.checked);
  const element = h("input", { type: "checkbox", onchange });
  const show = (value = usual) => {
    element.checked = value;
  };
  return { element, show };
}

function menu(option, enter) {
  const { name, default: usual, blank = "Not set" } = option;
  const choices = option.choices ?? option.enum.map((value) => [value, valueText(name, value)]);
  const offered = usual === undefined && blank ? [[undefined, blank], ...choices] : choices;
  let items = [];
  function onchange() {
    const [value] = items[element.selectedIndex];
    enter(value === usual ? undefined : value);
  }
  const element = h("select", { onchange });
  function show(entered = usual) {
    const value = listed(entered).length > 1 ? entered : listed(entered)[0];
    // An earlier value that is no longer on offer stays in sight.
    const isOffered = offered.some(([each]) => each === value);
    const wanted = isOffered ? offered : [...offered, [value, valueText(name, value)]];
    if (wanted !== items) {
      items = wanted;
      fill(
        element,
        items.map(([, label]) => h("option", {}, label)),
      );
    }
    element.selectedIndex = items.findIndex(([each]) => each === value);
  }
  return { element, show };
}

/** Two of the choices, in order. If there are only two, the one settles the other. */
function pairOfMenus({ name, choices, pair }, enter) {
  let chosen;
  const menus = pair.map((label, k) => {
    const control = menu({ name, choices }, (value = "") => {
      const others = choices.map(([each]) => each).filter((each) => each !== value);
      const settled = choices.length === 2 ? value && others[0] : (chosen[1 - k] ?? "");
      enter(orNothing(k ? [settled, value] : [value, settled]));
    });
    control.element.ariaLabel = label;
    return control;
  });
  function show(value) {
    chosen = listed(value).slice(0, 2);
    for (const [k, each] of menus.entries()) each.show(chosen[k] || undefined);
  }
  const element = h("div.two", { role: "group" }, menus[0].element, "then", menus[1].element);
  return { element, show };
}

/** Names, between commas or on separate lines. One that holds a comma goes in double quotes. */
function lines({ placeholder = "Between commas, or on separate lines", rows = 2 }, enter) {
  const typed = () =>
    [...element.value.matchAll(/ *"((?:[^"]|"")*)"|[^,\n]+/g)]
      .map(([plain, quoted]) => quoted?.replaceAll('""', '"') ?? plain.trim())
      .filter(Boolean);
  const oninput = () => enter(orNothing(typed()));
  const element = h("textarea", { rows, placeholder, spellcheck: "false", oninput });
  function show(value) {
    if (!isSame(listed(value), typed())) element.value = listed(value).map(asListItem).join(", ");
  }
  return { element, show };
}

/** Names that are not among the choices can be typed, and an earlier one shows there. */
function checkboxes({ choices, others }, enter) {
  let chosen;
  const isOffered = (name) => choices.some(([each]) => each === name);
  const boxes = choices.map(([name]) =>
    checkbox({ default: false }, (isTicked) =>
      enter(orNothing(isTicked ? [...chosen, name] : chosen.filter((each) => each !== name))),
    ),
  );
  // While it is typed, "age" is a choice and "age2" is not. So the box keeps what it has entered.
  let typed = [];
  const rest = lines({ placeholder: others || "", rows: 1 }, (names = []) => {
    const ticked = chosen.filter((name) => !typed.includes(name));
    typed = names.filter((name) => !ticked.includes(name));
    enter(orNothing([...new Set([...ticked, ...typed])]));
  });
  rest.element.ariaLabel = others || "Others";
  function show(value) {
    chosen = listed(value);
    for (const [k, [name]] of choices.entries()) boxes[k].show(chosen.includes(name));
    if (rest.element === document.activeElement) return;
    typed = chosen.filter((name) => !isOffered(name));
    rest.show(typed);
    rest.element.hidden = !others && !typed.length;
  }
  const labels = choices.map(([, label], k) => h("label.check", {}, boxes[k].element, label));
  const element = h("div.field", { role: "group" }, h("div.choices", {}, labels), rest.element);
  return { element, show };
}

function box(option, enter) {
  const text = (value) => (typeof value === "string" ? value : valueText(option.name, value));
  const element = h("input", {
    placeholder: option.default !== undefined && text(option.default),
    autocomplete: "off",
    spellcheck: "false",
    // A box that was emptied must not go back to the value that it started with.
    oninput: () => enter(element.value || option.start !== undefined ? element.value : undefined),
  });
  const show = (value = "") => {
    if (element.value !== text(value)) element.value = text(value);
  };
  return { element, show };
}

function controlFor({ type, many, choices, pair, enum: names }) {
  if (pair) return pairOfMenus;
  if (choices) return many ? checkboxes : menu;
  if (type === "boolean") return checkbox;
  if (names) return menu;
  return type === "string" && many ? lines : box;
}

/** A control under its label, with its help and a place for its problem. */
export function labelled({ name, label = labelOf(name), help, type, choices }, control, ...under) {
  const id = newId();
  const title = h("label", { id: `${id}-label`, for: id }, label);
  control.id = id;
  control.setAttribute("name", name);
  control.setAttribute("aria-labelledby", title.id);
  control.setAttribute("aria-describedby", `${id}-help`);
  return h(
    "div.field",
    { "data-control": name },
    type === "boolean" && !choices ? h("div.check", {}, control, title) : [title, control],
    h("div", { id: `${id}-help` }, under, h("p.help", {}, help && message(help))),
  );
}

/** The labelled controls of some options. */
export class Fields {
  #made = new Map();
  #typing = null;

  /** `options` come from `optionsOf`, perhaps with a label, help, choices and so on of their own. */
  constructor(entries, options) {
    Object.assign(this, { entries, options });
  }

  /** The control of an option, or nothing if it is not among them. */
  field(name) {
    const option = this.options[name];
    if (!option) return null;
    const control = controlFor(option)(option, (entered) => {
      this.#typing = isNumeric(option) ? name : null;
      this.entries.set({ [name]: entered });
    });
    const [problem, understood] = [h("p.error", { role: "alert" }), h("p.understood")];
    control.element.addEventListener("focusout", () => {
      this.#typing = null;
      this.refresh();
    });
    this.#made.set(name, { ...control, problem, understood });
    return labelled(option, control.element, problem, understood);
  }

  /** The controls of every option that has none yet. */
  rest() {
    const names = Object.keys(this.options).filter((name) => !this.#made.has(name));
    return names.map((name) => this.field(name));
  }

  /** Show the entries. A problem waits until its entry is finished, unless `insist`. */
  refresh(insist = false) {
    const { values, problems } = this.entries.read(this.options);
    for (const [name, { element, show, problem, understood }] of this.#made) {
      const option = this.options[name];
      const entered = this.entries.shown(option);
      show(entered);
      // What has been pointed out stays until it is put right.
      const isDue =
        insist || element.ariaInvalid || (this.entries.has(name) && this.#typing !== name);
      const advice = (isDue && problems[name]) || "";
      element.ariaInvalid = advice ? "true" : null;
      if (problem.textContent !== advice) fill(problem, advice || null);
      const isTyped = isNumeric(option) && typeof entered === "string" && entered.trim();
      const value = name in values ? values[name] : option.default;
      const readAs = isTyped && !problems[name] && valueText(name, value);
      fill(understood, readAs && readAs !== entered.trim() ? `Read as ${readAs}` : null);
    }
  }
}
