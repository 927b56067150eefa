// The few numbers that sum up each kind of result.

import { tiles } from "../../dom.js";
import { count, fromLog10, percent, text } from "../../format.js";
import { lacksPairs } from "../../jobs.js";

const total = (sizes) => [sizes].flat().map(count).join(" + ");

function thresholdTile({ rho, tables, run: { options } }) {
  const isFixed = options.rho !== null || options.top;
  return isFixed || tables.thresholds.rows === 1
    ? ["Threshold", text(rho), "on |r|"]
    : ["Lowest threshold", text(rho), "on |r|; the table Thresholds has them all"];
}

/** The other rates are those of data with no correlation at all, and would belie an FDR. */
function riskTile(result) {
  const { fdr } = result.run.options;
  const among = result.treatments ? "the genes, and among the pairs" : "the pairs";
  if (fdr) return ["False discovery rate", percent(fdr), `asked for, among ${among}`];
  return [
    "Chance of any false gene",
    percent(result.false_positive_rate),
    `if none were related; ${text(result.expected_false_discoveries)} on average`,
  ];
}

function screenTiles(result) {
  const { tables } = result;
  if (!result.attainable) return [];
  return [
    [
      "Genes found",
      count(tables.discoveries.rows),
      `of ${total(result.p)}, in ${total(result.n)} samples`,
    ],
    [
      "Pairs",
      count(result.n_edges),
      lacksPairs(result)
        ? `the table has the strongest ${count(tables.edges.rows)}`
        : `above the threshold${result.treatments ? " in every group" : ""}`,
    ],
    thresholdTile(result),
    riskTile(result),
  ];
}

/** Each kind of mixture result has some of these fields. */
function mixtureTiles(result) {
  const tile = (name, label, show, about) =>
    (result[name] ?? null) !== null && [label, show(result[name]), about];
  const isFitted = ["lfdr", "oracle"].includes(result.rule);
  return [
    tile("selected", "Selected", (cases) => count(cases.length), `of ${text(result.n)}`),
    !result.selected && tile("n", "Cases", count),
    tile("power", "Power", percent),
    tile("log10_p", "p-value", fromLog10, `test: ${result.test}`),
    tile("proportion", "Share of signals", percent),
    tile("fitted_null_proportion", "Against a fitted null", percent, "a share of the cases"),
    result.caveat && tile("n_survive_fitted_null", "Survive a fitted null", count),
    tile("n_survive_sign_rule", "Survive the sign rule", count),
    tile("fdr", "False discovery rate", percent, "asked for"),
    tile("estimated_mdr", "Signals lost", percent, isFitted ? "estimated" : "at most, on average"),
    tile("estimated_retention", "Signals retained", percent, "estimated"),
    ["empirical", "both"].includes(result.null) &&
      tile("null_sd", "Spread of the fitted null", text, `around ${text(result.null_mean)}`),
  ];
}

function moduleTiles(result, modules) {
  const placed = modules.reduce((sum, { size }) => sum + size, 0);
  const having = (name) => count(modules.filter((each) => each[name]).length);
  return [
    ["Modules", count(modules.length), `in ${count(result.n)} samples`],
    ["Genes in a module", count(placed), `of ${count(result.p)}`],
    result.tables.traits.rows > 0 && ["Follow a trait", having("trait"), "of the modules"],
    result.tables.enrichment && ["Match a gene set", having("gene_set"), "of the modules"],
    ["Chance of a wrong place", percent(result.placed_by_chance), "for a gene related to nothing"],
  ];
}

function tilesOf({ result, modules }) {
  if (modules) return moduleTiles(result, modules);
  return "n_edges" in result ? screenTiles(result) : mixtureTiles(result);
}

export function keyFigures(shown) {
  const entries = tilesOf(shown);
  return entries.length > 0 && tiles(entries);
}
