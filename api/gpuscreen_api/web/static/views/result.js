// A finished job: the sentence, the notes, the figures, the tables and the ways to take it away.

import { download, get } from "../api.js";
import { action, button, errorBox, h, noteList, tiles } from "../dom.js";
import { figure } from "../figure.js";
import { count, fromLog10, percent, text } from "../format.js";
import { formAddress, lacksPairs } from "../jobs.js";
import { explorer } from "./explorer.js";
import { resultTables } from "./result-tables.js";
import { fileStem, takeAway } from "./take-away.js";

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
        ? `the strongest ${count(tables.edges.rows)} are kept`
        : `above the threshold${result.treatments ? " in every treatment" : ""}`,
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

function keyFigures(result) {
  if (!("n_edges" in result)) return tiles(mixtureTiles(result));
  if (result.attainable) return tiles(screenTiles(result));
  return h(
    "p",
    {},
    "Change the options to screen fewer genes, or to list the strongest pairs with no claim that they are real.",
  );
}

// Not a link, since the address's fragment names the job.
const jumpTo = ([label, section]) =>
  button(
    label,
    () => {
      section.tabIndex = -1;
      section.focus({ preventScroll: true });
      section.scrollIntoView();
    },
    "quiet",
  );

export async function resultOf(job, signal) {
  const path = `v1/jobs/${job.id}`;
  // In turn, so that one of the service's processes loads the result and answers both.
  const result = await get(`${path}/result?rows=0`, signal);
  const account = await get(`${path}/figures`, signal);
  const explore = "n_edges" in result ? explorer(job, result, signal) : null;
  const tables = resultTables(job, result, explore, signal);

  const figures = account.figures.map(({ title }) => figure({ title, signal, onPick: explore }));
  // One at a time, so that the tables and the user's clicks never wait behind them.
  (async () => {
    for (const [k, { name }] of account.figures.entries())
      await figures[k].show(`${path}/figures/${name}`);
  })();

  const error = errorBox();
  const report = () => download(`${path}/report`, `${fileStem(job)}-report.html`);
  const href = formAddress(job);
  const actions = [
    href && h("a.plain", { href }, "Change the options"),
    action("Download the report", error, report, "primary"),
  ];
  const sections = {
    ...(figures.length > 0 && {
      Figures: h(
        "div.figures",
        {},
        figures.map((each) => each.element),
      ),
    }),
    Tables: tables,
    ...takeAway(job, result, account, signal),
  };
  const elements = [
    error,
    h(
      "section.card",
      { "aria-label": "Summary" },
      h("p.headline", {}, account.headline),
      keyFigures(result),
      result.notes.length > 0 && noteList(result.notes),
    ),
    h("nav.row.sections", { "aria-label": "Sections" }, Object.entries(sections).map(jumpTo)),
    Object.values(sections),
  ];
  return { actions, elements };
}
