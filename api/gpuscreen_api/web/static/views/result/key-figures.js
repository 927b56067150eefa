// The few numbers that sum up each kind of result.

import { tiles } from "../../dom.js";
import { count, fromLog10, percent, sentenceCase, text } from "../../format.js";
import { lacksPairs } from "../../jobs.js";
import { callOf } from "../../schema.js";

const total = (sizes) => [sizes].flat().map(count).join(" + ");

/** Whether pairs are listed for their rank alone, so that no threshold or error rate describes them. */
export const onlyRanks = ({ run: { options } }) =>
  options.method === "partial" ||
  (options.neighbours && !options.alpha && !options.fdr && options.rho === null);

function thresholdTile({ rho, typical_rho: typical, tables, run: { options } }) {
  if (options.rho !== null || options.top || tables.thresholds.rows === 1)
    return ["Threshold", text(rho), "on |r|"];
  return typical
    ? ["Threshold", text(typical), "on |r|, for a typical pair"]
    : ["Lowest threshold", text(rho), "on |r|"];
}

/** The other rates are those of data with no correlation at all, and would belie an FDR. */
function riskTile(result) {
  const { fdr } = result.run.options;
  const among = result.treatments ? "the genes, and among the pairs" : "the pairs";
  if (fdr) return ["False discovery rate", percent(fdr), `asked for, among ${among}`];
  return ["Chance of any false gene", percent(result.false_positive_rate), "if none were related"];
}

function screenTiles({ result }) {
  const { tables } = result;
  if (!result.attainable) return [];
  const ranks = onlyRanks(result);
  const passing = `above the threshold${result.treatments ? " in every group" : ""}`;
  const pairs = ranks ? "listed by rank" : passing;
  return [
    [
      ranks ? "Genes listed" : "Genes found",
      count(tables.discoveries.rows),
      `of ${total(result.p)}, in ${total(result.n)} samples`,
    ],
    [
      "Pairs",
      count(result.n_edges),
      lacksPairs(result) ? `the table has the strongest ${count(tables.edges.rows)}` : pairs,
    ],
    // Each group has its own threshold, which the headline gives.
    !ranks && !result.treatments && thresholdTile(result),
    !ranks && riskTile(result),
  ];
}

function differentialTiles({ result, levels }) {
  const [{ control, error_rate: rate }] = levels;
  return [
    ...levels.map(({ level, found, tested }) => [
      `${sentenceCase(level)} that change`,
      count(found),
      `of ${count(tested)}`,
    ]),
    [
      control === "fdr" ? "False discovery rate" : "Chance of any false finding",
      percent(rate),
      "at each of these levels",
    ],
    result.detectable_r && [
      "Change that would be found",
      text(result.detectable_r),
      "from r = 0, 4 times in 5",
    ],
  ];
}

/** Each kind of mixture result has some of these fields. */
function mixtureTiles({ result }) {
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

function moduleTiles({ result, modules }) {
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

const TILES = {
  auto: screenTiles,
  cross: screenTiles,
  persistent: screenTiles,
  differential: differentialTiles,
  modules: moduleTiles,
};

export function keyFigures(shown) {
  const { kind } = shown.job;
  const entries = (callOf(kind).group === "mixture" ? mixtureTiles : TILES[kind])?.(shown) ?? [];
  return entries.length > 0 && tiles(entries);
}
