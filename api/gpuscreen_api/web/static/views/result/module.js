// One module: its genes, and the traits and gene sets that it goes with.

import { card, h, tabs, tiles } from "../../dom.js";
import { count, percent, text } from "../../format.js";
import { addressOf } from "./addresses.js";
import { figureGrid, subheading } from "./frame.js";
import { resultTable } from "./tables.js";

/** For each table with rows about a module: its label, its order, and what stands for none. */
const TABLES = {
  genes: { label: "Genes", sort: "-abs:membership" },
  traits: { label: "Traits" },
  module_genes: { label: "Genes" },
  enrichment: { label: "Gene sets", empty: "It overlaps no gene set more than chance would." },
};

const ofExpression = (row) => [
  ["Variance explained", percent(row.variance_explained), "of its genes, by its eigengene"],
  ["Genes placed by chance", text(row.expected_false_members), "at most, on average"],
];

const ofChange = (row, groups) => [
  ...groups.map((name) => [`Mean r in ${name}`, text(row[`r_${name}`]), "among its genes"]),
  ["p-value of the change", text(row.p_value), row.significant ? "significant" : "not significant"],
];

function summary(row, { treatments }) {
  const facts = [
    ["Hub genes", row.hubs],
    ["Follows", row.trait],
    ["Gene set", row.gene_set],
  ].filter(([, value]) => value);
  return h(
    "section.card",
    { "aria-label": "Summary" },
    tiles([
      ["Genes", count(row.size)],
      ...(treatments ? ofChange(row, treatments) : ofExpression(row)),
    ]),
    h(
      "dl.pairs",
      {},
      facts.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
    ),
  );
}

export function moduleView(shown, { module, trait }, signal) {
  const { job, result, modules, account } = shown;
  const numbered = (number) => modules?.find((each) => each.module === number);
  const row = numbered(module);
  if (!row) throw new Error("This result has no such module.");
  const entries = account.figures.filter(({ options }) => options.includes("module"));
  const grid = figureGrid(shown, entries, signal);
  grid.show({ module, trait });
  const panels = Object.entries(TABLES)
    .filter(([name]) => result.tables[name]?.rows)
    .map(([name, options]) => {
      const ofModule = {
        file: `module ${module} ${options.label}`,
        filters: () => ({ where: `module=${module}` }),
        hidden: ["module"],
      };
      return [options.label, () => resultTable(shown, name, { ...options, ...ofModule }, signal)];
    });
  const step = (label, other) =>
    numbered(other) && h("a.plain", { href: addressOf(job, { module: other, trait }) }, label);
  const steps = [step("Previous module", module - 1), step("Next module", module + 1)];
  return [
    subheading(shown, signal, `Module ${module}`, `of ${modules.length}, largest first`, steps),
    summary(row, result),
    grid.element,
    card("Tables", tabs("Tables", panels)),
  ];
}
