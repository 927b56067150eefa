// The study planners, which need no data. The address holds their inputs, so a plan can be shared.

import { get, withQuery } from "../api.js";
import { card, debounced, fill, h, heading, latest, noteList, tiles } from "../dom.js";
import { figure } from "../figure.js";
import { Fields } from "../form.js";
import { count, percent, text } from "../format.js";
import { optionsOf } from "../schema.js";

const KINDS = [
  ["auto", "Within one matrix"],
  ["cross", "Between two matrices"],
  ["persistent", "Genes, in every treatment"],
  ["persistent-edges", "Pairs, in every treatment"],
];

const correlations = {
  title: "Correlation screen",
  example: { n: 20, p: 22283, r: 0.9 },
  options: () => ({
    ...optionsOf("get", "v1/theory/power"),
    ...optionsOf("get", "v1/theory/plan"),
  }),
  inputs: (fields) => [
    fields.field("p", {
      label: "Genes",
      help: "For two matrices, two counts with a space between.",
    }),
    fields.field("n", {
      label: "Samples",
      help: "In each treatment: one count, or one for each with spaces between.",
    }),
    fields.field("r", { help: "The true correlation that you hope to find." }),
    fields.field("kind", { label: "Screen", choices: KINDS, help: "" }),
  ],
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
    const wanted = percent(power ?? this.options().power.default);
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

const replicates = {
  title: "Two-stage screen for hits",
  example: { n: 50000, signals: 450, effect: 1 },
  options: () => optionsOf("get", "v1/mixture/design"),
  inputs: (fields) => [
    fields.field("n", { label: "Genes or compounds" }),
    fields.field("signals"),
    fields.field("effect"),
    fields.field("capacity"),
  ],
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

const PLANNERS = { correlations, replicates };

function savedInputs(query) {
  const typed = (name) =>
    ({ true: true, false: false })[query.get(name)] ?? query.getAll(name).join(" ");
  return Object.fromEntries([...query.keys()].map((name) => [name, typed(name)]));
}

export function plannerView({ id, query, signal }) {
  const chosen = Object.hasOwn(PLANNERS, id) ? id : "correlations";
  const planner = PLANNERS[chosen];
  const fields = new Fields(planner.options(), query.size ? savedInputs(query) : planner.example);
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

  const update = latest(async (superseded) => {
    if (signal.aborted) return;
    const values = fields.values();
    history.replaceState(null, "", withQuery(`#/planner/${chosen}`, values));
    const outcome = await planner.answer(values, superseded).catch((error) => error);
    if (superseded.aborted) return;
    // An answer to other inputs than those shown would mislead.
    outputs.hidden = outcome instanceof Error;
    if (outputs.hidden) return fields.showError(outcome);
    fields.clearErrors();
    fill(answer, outcome);
    planner.figures.forEach((name, k) => {
      figures[k].show(withQuery(`v1/figures/${name}`, values));
    });
  });

  const form = h(
    "form.stack",
    { oninput: debounced(update) },
    planner.inputs(fields),
    fields.error,
    fields.rest("More options"),
  );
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
