// One pair of genes, and the samples behind its correlation.

import { get, withQuery } from "../../api.js";
import { currentOf } from "../../datasets.js";
import { card, fill, h, tiles } from "../../dom.js";
import { columnHelp } from "../../schema.js";
import { addressOf } from "./addresses.js";
import { columnsOf } from "./columns.js";
import { figureOf, geneAt, geneName, subheading } from "./frame.js";

const MOST_COLOURS = 8;
const NAMES = ["source", "source_symbol", "target", "target_symbol", "variable", "symbol", "side"];

/** The column last chosen, which stays from one pair to the next. */
let colour = "";

/** A menu of the sample sheet's groupings. It stays hidden if the data has none. */
function colourMenu(job, signal, onchange) {
  const menu = h("select", {
    onchange() {
      colour = menu.value;
      onchange();
    },
  });
  const element = h("label.row", { hidden: true }, "Colour the samples by", menu);
  function offer({ sample_info_levels: levels }) {
    const names = Object.keys(levels ?? {}).filter(
      (name) => levels[name] > 1 && levels[name] <= MOST_COLOURS,
    );
    const option = (value) => h("option", { value, selected: value === colour }, value);
    fill(menu, h("option", { value: "" }, "Nothing"), names.map(option));
    element.hidden = !names.length;
  }
  // If the data is gone, the figure says so.
  const ready = currentOf(job.request.inputs[0].dataset, signal).then(offer, () => {});
  return { element, read: () => ready.then(() => menu.value || null) };
}

/** A card with the scatter plot of a pair, as `{element, show(pair)}`. */
export function scatterCard(shown, signal) {
  let drawn;
  const plot = figureOf(shown, { name: "scatter", title: "Samples" }, signal);
  const colours = colourMenu(shown.job, signal, () => show(drawn));
  async function show({ source_index, target_index }) {
    drawn = { source_index, target_index };
    plot.show({ ...drawn, colour_by: await colours.read() });
  }
  return { element: h("div.card", {}, plot.element, colours.element), show };
}

/** The pair's row among the edges or, if it is not one of those kept, as computed now. */
async function rowOf({ path, result }, { source_index: source, target_index: target }, signal) {
  const hasSides = Array.isArray(result.p);
  const ends = hasSides ? [source, target] : [Math.min(source, target), Math.max(source, target)];
  const where = [`source_index=${ends[0]}`, `target_index=${ends[1]}`];
  const kept = await get(withQuery(`${path}/edges`, { where }), signal);
  if (kept.total) return kept;
  const query = { index: source, side: hasSides ? "a" : null, where: `index=${target}` };
  // The figure gives the reason if there is none to be had.
  return get(withQuery(`${path}/partners`, query), signal).catch(() => kept);
}

export async function pairView(shown, pair, signal) {
  const genes = await Promise.all([
    geneAt(shown, { index: pair.source_index, side: "a" }, signal),
    geneAt(shown, { index: pair.target_index, side: "b" }, signal),
  ]);
  const page = await rowOf(shown, pair, signal);
  const plain = (_, text) => text;
  const columns = columnsOf(shown, {
    help: columnHelp(shown.job.kind, "edges"),
    hidden: NAMES,
    cells: { r: plain, difference: plain },
  });
  const facts = page.items.flatMap((row) =>
    columns(page).map(({ title, cell }) => [title, cell(row)]),
  );
  const links = genes.map((gene) =>
    h("a.plain", { href: addressOf(shown.job, gene) }, `Partners of ${geneName(gene)}`),
  );
  const scatter = scatterCard(shown, signal);
  scatter.show(pair);
  return [
    subheading(shown, signal, genes.map(geneName).join(" and ")),
    h(
      "div.with-sidebar",
      {},
      card("The pair", facts.length > 0 && tiles(facts), h("div.row", {}, links)),
      scatter.element,
    ),
  ];
}
