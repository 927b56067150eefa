// The choice of a question, and the options that go with it.

import { fold, h, redrawn } from "../../dom.js";
import { Fields, labelled } from "../../form/fields.js";
import { cutsOf, questionsFor } from "../../form/options.js";
import { CUTS } from "../../questions.js";
import { furtherData } from "./further-data.js";

// The options that are not folded away, in their order. The threshold follows them.
const FIRST = ["by", "groups", "compare", "outcome", "variables", "column", "kind", "direction"];
const THEN = ["covariates", "where", "plate", "reference", "id_column", "resolution"];
const ERROR_RATES = ["alpha", "mdr", "fdr", "capacity", "planned_stages"];

function questions(settings) {
  const radios = new Map();
  function choice({ name, question, about }) {
    const onchange = () => settings.ask(name);
    radios.set(name, h("input", { type: "radio", name: "question", value: name, onchange }));
    const words = h("span", {}, h("strong", {}, question), h("span.help", {}, about));
    return h("label.question", {}, radios.get(name), words);
  }
  const sections = Object.entries(questionsFor(settings.dataset)).map(([legend, offered]) =>
    h("fieldset", {}, h("legend", {}, legend), h("div.questions", {}, offered.map(choice))),
  );
  function refresh() {
    radios.get(settings.question.name).checked = true;
  }
  return { elements: h("div.stack", { "data-control": "question" }, sections), refresh };
}

function cutMenu(settings) {
  const cuts = cutsOf(settings.question);
  if (cuts.length < 2) return null;
  const items = cuts.map((name) =>
    h("option", { value: name, selected: name === settings.cut }, CUTS[name].words),
  );
  const menu = h("select", { onchange: () => settings.setCut(menu.value) }, items);
  return labelled({ name: "cut", label: "Set the threshold" }, menu);
}

/** What the set of controls depends on. Any other edit only changes what they show. */
const layoutOf = (settings) =>
  JSON.stringify([
    settings.question.name,
    settings.cut,
    settings.get("by") ?? settings.get("groups"),
    settings.dataset.id,
    settings.others.length,
  ]);

/** Likewise for the further files, whose uploads must outlast other edits. */
const filesOf = (settings) =>
  JSON.stringify([settings.further, settings.sources.map(({ dataset }) => dataset.id)]);

/** `stored` are the user's other files, as Sources. `insist()` points out every problem. */
export function questionForm(settings, stored) {
  let fields;
  const files = redrawn(
    settings,
    () => filesOf(settings),
    () => ({
      elements: furtherData(settings, stored),
    }),
  );
  function controls() {
    fields = new Fields(settings, settings.options);
    const field = (name) => fields.field(name);
    const { cut } = settings;
    const main = [
      FIRST.map(field),
      THEN.map(field),
      cut ? [cutMenu(settings), field(cut)] : ERROR_RATES.map(field),
    ];
    const usual = h("div.fields", {}, main);
    const elements = [
      // A file for each group is the rarer way to give groups, so it follows the usual one.
      settings.further?.field === "treatments" ? [usual, files] : [files, usual],
      fold("More options", h("div.fields", {}, fields.rest())),
    ];
    function refresh() {
      fields.options = settings.options;
      fields.refresh();
    }
    return { elements, refresh };
  }
  const elements = [
    redrawn(
      settings,
      () => settings.dataset.holds,
      () => questions(settings),
    ),
    redrawn(settings, () => layoutOf(settings), controls),
  ];
  return { elements, insist: () => fields.refresh(true) };
}
