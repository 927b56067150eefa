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
  enrichment: { label: "Gene sets", empty: "It overlaps no gene set more than chance would." },
};

function summary({ size, variance_explained, expected_false_members, hubs, trait, gene_set }) {
  const facts = [
    ["Hub genes", hubs],
    ["Follows", trait],
    ["Gene set", gene_set],
  ].filter(([, value]) => value);
  return h(
    "section.card",
    { "aria-label": "Summary" },
    tiles([
      ["Genes", count(size)],
      ["Variance explained", percent(variance_explained), "of its genes, by its eigengene"],
      ["Genes placed by chance", text(expected_false_members), "at most, on average"],
    ]),
    h(
      "dl.pairs",
      {},
      facts.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
    ),
  );
}

export function moduleView(shown, { module }, signal) {
  const { job, result, modules, account } = shown;
  const row = modules?.[module - 1];
  if (!row) throw new Error("This result has no such module.");
  const entries = account.figures.filter(({ options }) => options.includes("module"));
  const grid = figureGrid(shown, entries, signal);
  grid.show({ module });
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
    modules[other - 1] && h("a.plain", { href: addressOf(job, { module: other }) }, label);
  const steps = [step("Previous module", module - 1), step("Next module", module + 1)];
  return [
    subheading(shown, signal, `Module ${module}`, `of ${modules.length}, largest first`, steps),
    summary(row),
    grid.element,
    card("Tables", tabs("Tables", panels)),
  ];
}
