// How the columns of a result's tables are headed, shown, sorted and linked.

import { h } from "../../dom.js";
import { fromLog10, sentenceCase, text } from "../../format.js";
import { addressOf } from "./addresses.js";

const TITLES = {
  variable: "Gene",
  id: "Name",
  source: "Gene",
  target: "Partner",
  symbol: "Symbol",
  source_symbol: "Symbol",
  target_symbol: "Partner's symbol",
  partner_symbol: "Partner's symbol",
  source_rank: "Rank for the gene",
  target_rank: "Rank for the partner",
  degree: "Partners",
  max_r: "Strongest r",
  partner: "Best partner",
  passes: "Is a partner",
  p_value: "p-value",
  p_unadjusted: "Unadjusted p-value",
  size: "Genes",
  groups: "Groups",
  hubs: "Hub genes",
  genes: "Genes in both",
  set_size: "Genes in the set",
  expected_false_members: "Placed by chance",
  q_value: "q-value",
  lfdr: "Local FDR",
  survives_fitted_null: "Survives a fitted null",
  survives_sign_rule: "Survives the sign rule",
  component: "Connected group",
  estimated_mdr: "Estimated loss",
  rho: "Threshold",
  rms_difference: "Typical change of r",
  rms_r: "Typical |r|",
  class_a: "Class of one gene",
  class_b: "Class of the other",
  sd: "SD",
  n: "Samples",
  r: "r",
  z: "z",
};
const PARTIAL_TITLES = { r: "Partial r", max_r: "Strongest partial r" };
const HIDDEN = ["index", "source_index", "target_index", "log10_p", "p_shuffled", "nearest_module"];
const LISTS = ["hubs", "genes"];
/** For each column of ids, the column that has their gene symbols, if the data has any. */
const SYMBOLS = {
  variable: "symbol",
  id: "symbol",
  source: "source_symbol",
  target: "target_symbol",
  partner: "partner_symbol",
};
/** The first click on these sorts from the largest. */
const BY_SIZE = ["r", "max_r", "z", "difference", "degree", "size", "membership"];

/** The columns to show, with each one of symbols right after its ids. */
function shownOf(columns, hidden) {
  const symbolsOf = (name) => columns.filter((each) => each === SYMBOLS[name]);
  const shown = columns.filter((name) => !hidden.includes(name));
  return [...new Set(shown.flatMap((name) => [name, ...symbolsOf(name)]))];
}

/** The column that `name` is, or is one treatment's copy of: `max_r_A` is a `max_r`. */
const stemOf = (name, known) =>
  known.includes(name) ? name : (known.find((stem) => name.startsWith(`${stem}_`)) ?? name);

function titleOf(name, stem) {
  const title = TITLES[stem] ?? sentenceCase(stem);
  return name === stem ? title : `${title}, ${name.slice(stem.length + 1)}`;
}

/** The gene, pair or module that a cell leads to, if any. */
function subjectOf(name, row, { p }) {
  const hasSides = Array.isArray(p);
  if (name === "variable" && "index" in row) return { index: row.index, side: row.side };
  if (name === "source" || name === "target")
    return {
      index: row[`${name}_index`],
      side: hasSides ? { source: "a", target: "b" }[name] : null,
    };
  if (["r", "difference"].includes(name) && "source_index" in row)
    return { source_index: row.source_index, target_index: row.target_index };
  return name === "module" && row.module > 0 ? { module: row.module } : null;
}

/**
 * The `columns` of `pagedTable`. `help` explains columns by name, `hidden` lists more to leave out,
 * and `cells` has a function of a row and its text for any column that shows something else.
 */
export function columnsOf({ job, result }, { help = {}, hidden = [], cells = {}, titles = {} }) {
  const known = [...Object.keys(help), ...Object.keys(TITLES)];
  const isPartial = result.run?.options.method === "partial";
  const untested = isPartial ? ["p_value", "p_unadjusted"] : [];
  const ownTitles = { ...(isPartial && PARTIAL_TITLES), ...titles };
  function column(name, items) {
    const stem = stemOf(name, known);
    const isLabel = Object.hasOwn(SYMBOLS, stem) || ["module", "sample"].includes(name);
    const numeric = !isLabel && items.some((row) => typeof row[name] === "number");
    // The log is that of the plainest p-value that the table has.
    const byLog =
      "log10_p" in items[0] && name === ("p_unadjusted" in items[0] ? "p_unadjusted" : "p_value");
    function cell(row) {
      const value = byLog ? row.log10_p : row[name];
      const shown =
        value === null ? text(value) : byLog ? fromLog10(value) : (isLabel ? String : text)(value);
      if (Object.hasOwn(cells, name)) return cells[name](row, shown);
      if (LISTS.includes(name)) return h("span.clipped", { title: shown }, shown);
      const subject = "edges" in result.tables && subjectOf(name, row, result);
      if (!subject) return shown;
      return h(
        "a",
        { href: addressOf(job, subject) },
        name === "module" ? `Module ${shown}` : shown,
      );
    }
    const sort = byLog ? "log10_p" : `${numeric && BY_SIZE.includes(stem) ? "-abs:" : ""}${name}`;
    const title = Object.hasOwn(ownTitles, name) ? ownTitles[name] : titleOf(name, stem);
    return { name, title, head: { title: help[stem] }, numeric, cell, sort };
  }
  return ({ columns, items }) =>
    shownOf(columns, [...HIDDEN, ...hidden, ...untested]).map((name) => column(name, items));
}
