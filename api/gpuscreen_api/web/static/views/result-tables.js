// The tables of a result. In a correlation screen, genes and correlations are buttons.

import { download, withQuery } from "../api.js";
import { action, button, card, errorBox, h, tabs } from "../dom.js";
import { count, fromLog10, sentenceCase, text } from "../format.js";
import { callOf, columnHelp } from "../schema.js";
import { pagedTable } from "../table.js";
import { COLUMNS, TABLES } from "../words.js";
import { fileStem } from "./take-away.js";

const FIRST = ["discoveries", "edges", "cases"];
const HIDDEN = ["index", "source_index", "target_index", "log10_p"];
/** For each column of ids, the column that has their gene symbols, if the data has any. */
const SYMBOLS = {
  variable: "symbol",
  id: "symbol",
  source: "source_symbol",
  target: "target_symbol",
  partner: "partner_symbol",
};

/** The columns to show, with each one of symbols right after its ids. */
function shownOf(columns) {
  const symbolsOf = (name) => columns.filter((each) => each === SYMBOLS[name]);
  const shown = columns.filter((name) => !HIDDEN.includes(name));
  return [...new Set(shown.flatMap((name) => [name, ...symbolsOf(name)]))];
}

/** The column that `name` is, or is one treatment's copy of: `max_r_A` is a `max_r`. */
const stemOf = (name, known) =>
  known[name] ? name : (Object.keys(known).find((stem) => name.startsWith(`${stem}_`)) ?? name);

function titleOf(name, stem) {
  const title = COLUMNS[stem] ?? sentenceCase(stem);
  return name === stem ? title : `${title}, ${name.slice(stem.length + 1)}`;
}

/** What a click on a cell explores, if anything. */
function subjectOf(name, row, job, table) {
  if (name === "variable" && table !== "dropped")
    return { index: row.index, side: row.side, name: row.variable, symbol: row.symbol };
  if (name === "r") return { source_index: row.source_index, target_index: row.target_index };
  const side = { source: "a", target: "b" }[name];
  const hasSides = callOf(job.kind).inputs.length > 1;
  const gene = { index: row[`${name}_index`], name: row[name], symbol: row[SYMBOLS[name]] };
  return side && { ...gene, side: hasSides ? side : null };
}

/** The `columns` of `pagedTable`, for one of a job's tables. */
export function columnsOf(job, table, explore) {
  const help = columnHelp(job.kind, table);
  function column(name, items) {
    const stem = stemOf(name, help);
    const numeric =
      !Object.hasOwn(SYMBOLS, stem) && items.some((row) => typeof row[name] === "number");
    const byLog = name === "p_value" && "log10_p" in items[0];
    function cell(row) {
      const value = byLog ? row.log10_p : row[name];
      const shown =
        value === null
          ? text(value)
          : (byLog ? fromLog10 : numeric || typeof value === "boolean" ? text : String)(value);
      const subject = explore && subjectOf(name, row, job, table);
      if (!subject) return shown;
      const link = button(shown, () => explore(subject), "link");
      link.title = name === "r" ? "Show the samples" : "Show its partners";
      return link;
    }
    const first = {
      r: `-abs:${name}`,
      max_r: `-abs:${name}`,
      z: `-abs:${name}`,
      degree: `-${name}`,
    }[stem];
    const sort = byLog ? "log10_p" : (first ?? name);
    return { name, title: titleOf(name, stem), head: { title: help[stem] }, numeric, cell, sort };
  }
  return ({ columns, items }) => shownOf(columns).map((name) => column(name, items));
}

function tablePanel(job, result, table, explore, signal) {
  const path = `v1/jobs/${job.id}/${table}`;
  const selecting = table === "cases" && "selected" in result;
  const caseOrder = "passed" in columnHelp(job.kind, table) ? "-passed" : "p_value";
  const only = h("input", { type: "checkbox", checked: true, onchange: () => paged.load(0) });
  const error = errorBox();
  const save = (label, format) =>
    action(
      label,
      error,
      () =>
        download(
          withQuery(path, { ...paged.query(), format }),
          `${fileStem(job)}-${table}.${format}`,
        ),
      "quiet",
    );
  const paged = pagedTable({
    label: TABLES[table] ?? table,
    path,
    signal,
    error,
    searchable: true,
    sort: table === "cases" ? caseOrder : undefined,
    filters: () => ({ where: selecting && only.checked ? "selected=true" : null }),
    tools: [
      selecting && h("label.check", {}, only, "Selected only"),
      h(
        "span.row.push",
        {},
        h("span.muted", {}, "Save these rows:"),
        save("Excel", "xlsx"),
        save("TSV", "tsv"),
      ),
    ],
    columns: columnsOf(job, table, explore),
    empty: selecting ? "No case was selected." : "Nothing was found.",
  });
  return paged.element;
}

export function resultTables(job, result, explore, signal) {
  const names = Object.keys(result.tables);
  const first = FIRST.filter((name) => names.includes(name));
  const rest = names.filter((name) => !FIRST.includes(name) && result.tables[name].rows);
  const entries = [...first, ...rest].map((name) => [
    `${TABLES[name] ?? sentenceCase(name)} (${count(result.tables[name].rows)})`,
    () => tablePanel(job, result, name, explore, signal),
  ]);
  return card(
    "Tables",
    explore &&
      h(
        "p.help",
        {},
        "Choose a gene for its partners, or a pair's r for its samples. Each p-value is adjusted for the whole screen.",
      ),
    tabs("Tables", entries),
  );
}
