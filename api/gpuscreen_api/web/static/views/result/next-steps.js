// What to do after a result. Each step opens the form with its settings, to be checked and run.

import { h } from "../../dom.js";
import { count } from "../../format.js";
import { CUTS, formAddress, questionOf } from "../../questions.js";
import { addressOf } from "./addresses.js";

const STRONGEST = CUTS.top.start;

const ALLOW_A_SHARE = [
  "Allow a share of false findings",
  { settings: { fdr: CUTS.fdr.start }, focus: "fdr" },
];

const afterModules = ({ result: { tables } }) =>
  tables.modules.rows
    ? [
        !tables.enrichment && ["Match them to gene sets", { focus: "gene_sets" }],
        !tables.traits.rows && ["Relate them to a sample sheet", { focus: "sample_sheet" }],
      ]
    : [];

function afterScreen({ job, result }) {
  const { top, alpha } = result.run.options;
  const question = questionOf(job);
  const takesTop = ["auto", "cross", "differential"].includes(question) && !top;
  const strongest = { settings: { top: STRONGEST }, focus: "top" };
  const [isEmpty, isLong] = [!result.n_edges, result.n_edges > STRONGEST];
  const isStrict = isEmpty || result.treatments;
  return [
    isLong &&
      result.columns === null && [
        "Attach a sample sheet, to check for batches",
        { focus: "sample_sheet" },
      ],
    job.kind === "auto" && !isEmpty && ["Find modules", { question: "modules" }],
    alpha && isStrict && result.attainable !== false && ALLOW_A_SHARE,
    takesTop && isEmpty && ["List the strongest pairs anyway", strongest],
    takesTop && isLong && [`Keep the strongest ${count(STRONGEST)} pairs`, strongest],
    question === "auto" &&
      isLong && ["Keep each gene's closest partners", { question: "neighbours" }],
    question === "persistent" &&
      result.treatments.length === 2 && ["Test which pairs change", { question: "differential" }],
  ];
}

/** The `[label, changes]` of each step that suits the result. */
function stepsAfter(shown) {
  if (shown.job.kind === "modules") return afterModules(shown);
  return "n_edges" in shown.result ? afterScreen(shown) : [];
}

export const isComparable = ({ tables, kind }) =>
  "edges" in tables || ["discover", "screen", "multistage"].includes(kind);

/** `more` are further buttons. */
export function nextSteps(shown, ...more) {
  const { job } = shown;
  const link = (label, href) => h("a.plain", { href }, label);
  const steps = [
    ...more,
    ...stepsAfter(shown)
      .filter(Boolean)
      .map(([label, changes]) => link(label, formAddress(job, changes))),
    isComparable(job) && link("Compare with another result", addressOf(job, { compare: "" })),
  ].filter(Boolean);
  return (
    steps.length > 0 &&
    h("div.row", { role: "group", "aria-label": "Next steps" }, h("strong", {}, "Next:"), steps)
  );
}
