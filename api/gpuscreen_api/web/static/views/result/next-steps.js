// What to do after a result. Each step opens the form with its settings, to be checked and run.

import { h } from "../../dom.js";
import { count } from "../../format.js";
import { CUTS, formAddress, questionOf } from "../../questions.js";
import { callOf } from "../../schema.js";
import { addressOf } from "./addresses.js";

const STRONGEST = CUTS.top.start;

/** The `[label, changes]` of each step that suits the result. */
function stepsAfter({ job, result, modules }) {
  if (modules)
    return [
      modules.length > 0 &&
        !result.tables.enrichment && ["Match them to gene sets", { focus: "gene_sets" }],
      modules.length > 0 &&
        !result.tables.traits.rows && ["Relate them to a sample sheet", { focus: "sample_sheet" }],
    ];
  if (!("n_edges" in result)) return [];
  const { top, fdr, alpha } = result.run.options;
  const question = questionOf(job);
  const takesTop = ["auto", "cross", "differential"].includes(question) && !top;
  const strongest = { settings: { top: STRONGEST }, focus: "top" };
  if (!result.n_edges)
    return [
      alpha &&
        result.attainable !== false && [
          "Allow a share of false findings",
          { settings: { fdr: CUTS.fdr.start }, focus: "fdr" },
        ],
      takesTop && ["List the strongest pairs anyway", strongest],
    ];
  return [
    job.kind === "auto" && callOf("modules") && ["Find modules", { question: "modules" }],
    takesTop &&
      result.n_edges > STRONGEST && [`Keep the strongest ${count(STRONGEST)} pairs`, strongest],
    question === "auto" &&
      result.n_edges > STRONGEST && [
        "Keep each gene's closest partners",
        { question: "neighbours" },
      ],
    question === "persistent" &&
      !fdr && [
        "Allow a share of false findings",
        { settings: { fdr: CUTS.fdr.start }, focus: "fdr" },
      ],
  ];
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
