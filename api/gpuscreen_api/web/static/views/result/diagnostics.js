// How far to trust a result: what the sample sheet explains, and the paper's closed forms.

import { card, h, noteList, remark, tiles } from "../../dom.js";
import { percent, text } from "../../format.js";
import { formAddress } from "../../questions.js";
import { callOf } from "../../schema.js";
import { plainTable } from "../../table.js";
import { onlyRanks } from "./key-figures.js";

const NOTABLE_SHARE = 0.05;
const MOST_NAMED = 4;

const isCheck = ({ name }) => name.startsWith("check") || name === "match samples";

/** The notes that warn, then those that only say what was done. Those on scores are not told apart. */
export function notesOf({ job, result: { notes, run } }) {
  const checks = run?.steps.filter(isCheck).map(({ note }) => note) ?? [];
  const warns = (note) => callOf(job.kind).group === "mixture" || checks.includes(note);
  const [warnings, rest] = [notes.filter(warns), notes.filter((note) => !warns(note))];
  return [
    warnings.length > 0 && noteList(warnings),
    rest.length > 0 &&
      h(
        "p.help",
        {},
        h("strong", {}, "What was done to the data: "),
        rest.map((note) => [remark(note), " "]),
      ),
  ];
}

/** A sentence on the columns that explain much, if any do. */
export function sheetInBrief({ columns: rows = [] }) {
  const notable = rows.filter(({ share }) => share >= NOTABLE_SHARE).slice(0, MOST_NAMED);
  const shares = notable.map(({ column, share }) => `${column} (${Math.round(100 * share)}%)`);
  if (!notable.length) return null;
  const mixed = notable.find((row) => row.confounded_with);
  return h(
    "p",
    {},
    `Part of the genes' variance goes with ${new Intl.ListFormat("en-GB").format(shares)}`,
    mixed ? `; ${mixed.column} is confounded with ${mixed.confounded_with}.` : ".",
  );
}

export function sheetColumns({ job, columns: rows }) {
  if (!rows?.length) return null;
  const adjusted = [job.request.options.covariates ?? []].flat();
  function adjust({ column }) {
    if (adjusted.includes(column)) return h("span.muted", {}, "Adjusted for");
    const settings = { covariates: [...adjusted, column] };
    const href = formAddress(job, { settings, focus: "covariates" });
    return h("a.plain", { href, "aria-label": `Adjust for this: ${column}` }, "Adjust for this");
  }
  const share = ({ share: value }) =>
    h("span.share", {}, h("meter", { value, "aria-hidden": "true" }), percent(Math.max(value, 0)));
  const columns = [
    { title: "Column", cell: ({ column }) => column },
    { title: "Variance explained", cell: share },
    { title: "Confounded with", cell: (row) => text(row.confounded_with || null) },
    { title: h("span.unseen", {}, "Actions"), numeric: true, cell: adjust },
  ];
  return card(
    "What the sample sheet explains",
    h(
      "p.prose",
      {},
      "Genes that differ between groups of samples correlate for that reason alone. Adjust for what is " +
        "technical, such as a batch. Adjusting for a column also removes part of any that it is " +
        "confounded with.",
    ),
    h("div.explained", {}, plainTable("Columns of the sample sheet", columns, rows)),
  );
}

export function poissonPart({ result }) {
  const { poisson, rho, rho_c: critical, treatments } = result;
  // Partial correlations have none.
  if ((poisson?.rate ?? null) === null) return null;
  const atTypical = poisson.rate_at_typical !== null && !onlyRanks(result);
  const [rate, at] = atTypical
    ? [poisson.rate_at_typical, "at this screen's threshold"]
    : [poisson.rate, `at |r| above ${text(rho)}`];
  const each = treatments ? `; for ${treatments.join(", ")}` : "";
  return card(
    "The paper's Poisson rate and critical threshold",
    h(
      "p.prose",
      {},
      "Hero and Rajaratnam's formulas, which hold for independent Gaussian genes. They are here for " +
        "comparison with the paper. The figures to quote are at the top of this page.",
    ),
    tiles([
      ["Poisson rate", text(rate), `false findings expected ${at}`],
      ["Critical threshold", text(critical), `below it, false discoveries multiply${each}`],
      poisson.rho_at_alpha !== null && [
        "Threshold by the formula",
        text(poisson.rho_at_alpha),
        `for a ${percent(result.run.options.alpha ?? 0.05)} chance of any false discovery`,
      ],
    ]),
  );
}
