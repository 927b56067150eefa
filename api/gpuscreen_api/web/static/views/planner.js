// The study planners, which need no data. The address holds their inputs, so a plan can be shared.

import { get, withQuery } from "../api.js";
import {
  addressKeeper,
  card,
  debounced,
  errorBox,
  fill,
  fold,
  h,
  heading,
  latest,
  message,
  noteList,
  redrawn,
  tiles,
} from "../dom.js";
import { figure } from "../figure.js";
import { Entries } from "../form/entries.js";
import { Fields } from "../form/fields.js";
import { count, percent, text } from "../format.js";
import { optionsOf } from "../schema.js";
import { valueText } from "../words.js";

const KINDS = [
  ["auto", "Within one matrix"],
  ["cross", "Between two matrices"],
  ["persistent", "Genes, in every group"],
  ["persistent-edges", "Pairs, in every group"],
];

const correlations = {
  title: "Correlation screen",
  example: { n: 20, p: 22283, r: 0.9 },
  routes: ["v1/theory/power", "v1/theory/plan"],
  layout: (entries) => entries.get("kind") ?? "auto",
  inputs: (kind) => ({
    p: {
      label: "Genes",
      many: kind === "cross",
      help: kind === "cross" && "One count, or two with a space between.",
    },
    n: {
      label: "Samples",
      many: kind.startsWith("persistent"),
      help:
        kind.startsWith("persistent") &&
        "In each group: one count, or one for each with spaces between.",
    },
    r: { required: false, help: "The true correlation that you hope to find." },
    kind: { label: "Screen", choices: KINDS, help: null },
  }),
  without: (kind) => [
    kind !== "auto" && "hub_degree",
    !kind.startsWith("persistent") && "treatments",
  ],
  study: ({ p, n }) => `${valueText("p", p)} genes in ${valueText("n", n)} samples`,
  figures: ["detectable", "power"],
  async answer({ r, ...study }, signal) {
    const ask = (name, values) => get(withQuery(`v1/theory/${name}`, values), signal);
    const plan = await ask("plan", study);
    const { n, power, ...screen } = study;
    // samples-needed takes no n, so it cannot count the treatments from it.
    if (Array.isArray(n)) screen.treatments = n.length;
    const hasPower = r !== undefined && plan.minimum_detectable_correlation !== null;
    const chance = hasPower && (await ask("power", { ...screen, n, r }));
    const needed = hasPower && (await ask("samples-needed", { ...screen, power, r }));
    const wanted = percent(power ?? optionsOf("get", "v1/theory/plan").power.default);
    const risk = percent(plan.false_positive_rate);
    return [
      tiles([
        ["Threshold", text(plan.rho), `on |r|, for a ${risk} chance of any false discovery`],
        ["Critical threshold", text(plan.rho_c), "below it, false discoveries multiply"],
        [
          "Detectable correlation",
          text(plan.minimum_detectable_correlation),
          `with ${wanted} power`,
        ],
        chance && ["Power", percent(chance.power), `to find a pair with r\u00a0=\u00a0${r}`],
        needed && [
          "Samples needed",
          count(needed.samples_needed),
          `for ${wanted} power at r\u00a0=\u00a0${r}`,
        ],
      ]),
      h("p.help", {}, "Outliers and skew in real data usually raise the threshold above this one."),
    ];
  },
};

const changes = {
  title: "Change between two groups",
  example: { n: 50, p: 20000, r_first: 0, r_second: 0.7 },
  routes: ["v1/theory/differential-plan"],
  inputs: () => ({
    p: { label: "Genes", help: null },
    n: { label: "Samples in each group", help: "One count, or two with a space between." },
    r_first: { help: "The true correlation of a pair that you hope to find." },
    r_second: { help: null },
    tested: { help: "If you will name some genes, to test each against all the others." },
  }),
  study: ({ p, n }) => `${count(p)} genes, in groups of ${valueText("n", n)} samples`,
  figures: [],
  async answer(values, signal) {
    const [path] = this.routes;
    const plan = await get(withQuery(path, values), signal);
    const given = (name) => values[name] ?? optionsOf("get", path)[name].default;
    const [first, second, wanted] = [given("r_first"), given("r_second"), percent(given("power"))];
    const change = `a change from r\u00a0=\u00a0${first} to ${second}`;
    const needed = plan.samples_needed === null ? "No size will do" : count(plan.samples_needed);
    return [
      tiles([
        ["Power", percent(plan.power), `to find ${change}`],
        ["Samples needed", needed, `in each group, for ${wanted} power`],
        [
          "Detectable correlation",
          text(plan.detectable_r),
          `in the second group, with ${wanted} power`,
        ],
        [
          "Threshold",
          text(plan.threshold),
          `on the difference of Fisher's z, for a ${percent(given("alpha"))} chance of any false discovery`,
        ],
      ]),
    ];
  },
};

const replicates = {
  title: "Two-stage screen for hits",
  example: { n: 50000, signals: 450, effect: 1 },
  routes: ["v1/mixture/design"],
  inputs: () => ({ n: { label: "Genes or compounds" }, signals: {}, effect: {}, capacity: {} }),
  study: ({ n, signals }) => `${valueText("signals", signals)} real hits among ${count(n)} cases`,
  figures: ["funnel"],
  async answer(values, signal) {
    const plan = await get(withQuery("v1/mixture/design", values), signal);
    const verdict = plan.attainable ? "One stage is enough" : "Use one stage";
    const stages = plan.screening_replicates
      ? [
          ["First stage", count(plan.screening_replicates), "replicates of every case"],
          ["Cases kept", count(plan.capacity), `with ${percent(plan.retention)} of the signals`],
          ["Second stage", count(plan.discovery_replicates), "replicates of each one kept"],
        ]
      : [[verdict, count(plan.discovery_replicates), "replicates of every case"]];
    return [
      tiles([
        ...stages,
        ["Power", percent(plan.power), "of the signals are claimed"],
        ["Cost", text(plan.cost), "in all"],
      ]),
      noteList([plan.promise, ...plan.notes]),
    ];
  },
};

const PLANNERS = { correlations, changes, replicates };

function savedInputs(query) {
  const typed = (name) =>
    ({ true: true, false: false })[query.get(name)] ?? query.getAll(name).join(" ");
  return Object.fromEntries([...query.keys()].map((name) => [name, typed(name)]));
}

/** The options of a planner's routes, as its `inputs` word them. */
function optionsFor(planner, entries) {
  const layout = planner.layout?.(entries);
  const [inputs, without] = [planner.inputs(layout), planner.without?.(layout) ?? []];
  const all = Object.assign({}, ...planner.routes.map((path) => optionsOf("get", path)));
  const offered = Object.values(all)
    .filter(({ name }) => !without.includes(name))
    .map((option) => ({ ...option, ...inputs[option.name] }));
  return Object.fromEntries(
    offered.map((each) => [each.name, { ...each, needed: each.required && "Enter a number." }]),
  );
}

export function plannerView({ id, query, signal }) {
  const chosen = Object.hasOwn(PLANNERS, id) ? id : "correlations";
  const planner = PLANNERS[chosen];
  const entries = new Entries(query.size ? savedInputs(query) : planner.example);
  const error = errorBox();
  let fields;
  function controls(layout) {
    fields = new Fields(entries, optionsFor(planner, entries));
    const main = Object.keys(planner.inputs(layout)).map((name) => fields.field(name));
    const elements = [main, error, fold("More options", h("div.fields", {}, fields.rest()))];
    return { elements, refresh: () => fields.refresh() };
  }
  const form = redrawn(entries, () => planner.layout?.(entries), controls);
  const answer = h("div.stack", { "aria-live": "polite" });
  const figures = planner.figures.map(() => figure({ title: "Figure", signal }));
  const outputs = h(
    "div.stack",
    {},
    card("What to expect", answer),
    h(
      "div.figures",
      {},
      figures.map((each) => each.element),
    ),
  );

  const keep = addressKeeper(signal);
  const update = latest(async (superseded) => {
    if (signal.aborted) return;
    keep(withQuery(`#/planner/${chosen}`, entries.toJSON()));
    const { values, problems } = entries.read(fields.options);
    fields.refresh(true);
    fill(error);
    // An answer to other inputs than those shown would mislead.
    if (Object.keys(problems).length) {
      outputs.hidden = true;
      return;
    }
    const outcome = await planner.answer(values, superseded).catch((problem) => problem);
    if (superseded.aborted) return;
    outputs.hidden = outcome instanceof Error;
    if (outputs.hidden) return fill(error, message(outcome.message));
    fill(answer, h("p", {}, `For ${planner.study(values)}:`), outcome);
    planner.figures.forEach((name, k) => {
      figures[k].show(withQuery(`v1/figures/${name}`, values));
    });
  });

  entries.addEventListener("change", debounced(update));
  update();
  const links = Object.entries(PLANNERS).map(([name, { title }]) =>
    h("a", { href: `#/planner/${name}`, "aria-current": name === chosen && "page" }, title),
  );
  return [
    heading("Study planner", "See what a study can find before you collect any data."),
    h("nav.tabs", { "aria-label": "Kind of study" }, links),
    h("div.with-sidebar", {}, card("Your study", form), outputs),
  ];
}
