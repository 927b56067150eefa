// One module: its genes, and what it goes with.

import { card } from "../../dom.js";
import { figureGrid, subheading } from "./frame.js";
import { resultTable } from "./tables.js";

export function moduleView(shown, { module }, signal) {
  const entries = shown.account.figures.filter(({ options }) => options.includes("module"));
  const grid = figureGrid(shown, entries, signal);
  grid.show({ module });
  const genes = resultTable(
    shown,
    "genes",
    { label: "Genes", filters: () => ({ where: `module=${module}` }) },
    signal,
  );
  return [subheading(shown, signal, `Module ${module}`), grid.element, card("Genes", genes)];
}
