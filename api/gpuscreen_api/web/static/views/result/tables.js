// The tables of a result.

import { download, withQuery } from "../../api.js";
import { action, card, errorBox, h, tabs } from "../../dom.js";
import { count, sentenceCase } from "../../format.js";
import { columnHelp } from "../../schema.js";
import { pagedTable } from "../../table.js";
import { columnsOf } from "./columns.js";
import { fileStem, slug } from "./file-names.js";

const TITLES = {
  discoveries: "Genes",
  edges: "Pairs",
  dropped: "Left out",
  enrichment: "Gene sets",
  candidate_edges: "Strongest other pairs",
  candidate_genes: "Strongest other genes",
};
const FIRST = ["modules", "discoveries", "cases", "genes", "edges"];
const DIAGNOSTIC = ["levels", "thresholds", "dropped", "curve"];
/** These have a place of their own, or serve a figure. */
const ELSEWHERE = ["columns", "expression", "samples", "background", "module_genes"];

const titleOf = (table) => TITLES[table] ?? sentenceCase(table);

/**
 * The paged table at `route` of the result, with a search box and a way to save its rows.
 * `subsets` is a menu of conditions, as `{label, choices: [[words, where]]}`.
 */
export function resultTable(shown, route, { label, file = label, subsets, ...rest }, signal) {
  const path = `${shown.path}/${route}`;
  const error = errorBox();
  const option = ([words, value = ""]) => h("option", { value }, words);
  const menu =
    subsets &&
    h(
      "select",
      { "aria-label": subsets.label, onchange: () => paged.load(0) },
      subsets.choices.map(option),
    );
  function filters() {
    const given = rest.filters?.() ?? {};
    return { ...given, where: [given.where ?? [], menu?.value || []].flat() };
  }
  function save(format) {
    const name = `${fileStem(shown.job)}-${slug(file.toLowerCase())}.${format}`;
    return download(withQuery(path, { ...paged.query(), format }), name);
  }
  const saving = h(
    "span.row.push",
    {},
    h("span.muted", {}, "Save these rows:"),
    action("Excel", error, () => save("xlsx"), "quiet"),
    action("TSV", error, () => save("tsv"), "quiet"),
  );
  const paged = pagedTable({
    columns: columnsOf(shown, { help: columnHelp(shown.job.kind, route), ...rest }),
    empty: "Nothing was found.",
    ...rest,
    label,
    path,
    signal,
    error,
    filters,
    searchable: true,
    tools: [menu, saving],
  });
  return paged.element;
}

function panel(shown, table, signal) {
  const ofGenes = table === "genes" && { sort: "-abs:membership" };
  const ofCases = table === "cases" && {
    sort: "passed" in columnHelp(shown.job.kind, table) ? "-passed" : "p_value",
    ...("selected" in shown.result && {
      subsets: {
        label: "Cases to list",
        choices: [["Selected only", "selected=true"], ["Every case"]],
      },
      empty: "No case was selected.",
    }),
  };
  return resultTable(shown, table, { label: titleOf(table), ...ofGenes, ...ofCases }, signal);
}

function tabsOf(shown, label, names, signal) {
  const entries = names.map((name) => [
    `${titleOf(name)} (${count(shown.result.tables[name].rows)})`,
    () => panel(shown, name, signal),
  ]);
  return names.length > 0 && card(label, tabs(label, entries));
}

export function findingTables(shown, signal) {
  const { tables } = shown.result;
  const apart = [...FIRST, ...DIAGNOSTIC, ...ELSEWHERE];
  const rest = Object.keys(tables).filter((name) => !apart.includes(name) && tables[name].rows);
  return tabsOf(shown, "Tables", [...FIRST.filter((name) => name in tables), ...rest], signal);
}

export function diagnosticTables(shown, signal) {
  const names = DIAGNOSTIC.filter((name) => shown.result.tables[name]?.rows);
  return tabsOf(shown, "Details", names, signal);
}
