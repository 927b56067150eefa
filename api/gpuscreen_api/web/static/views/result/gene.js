// One gene: what became of it, its partners, and the samples behind each of its pairs.

import { get, withQuery } from "../../api.js";
import { button, card, errorBox, fill, h, reporting } from "../../dom.js";
import { count, plural, sentenceCase } from "../../format.js";
import { lacksPairs } from "../../jobs.js";
import { columnHelp } from "../../schema.js";
import { addressOf } from "./addresses.js";
import { columnsOf } from "./columns.js";
import { figureOf, geneAt, geneName, outcomeOf, subheading } from "./frame.js";
import { scatterCard } from "./pair.js";
import { resultTable } from "./tables.js";

const GONE = 410;
const FEWEST_DRAWN = 3;
const ENDS = ["source", "source_symbol", "target", "target_symbol"];

const scatterButton = (pairOf, onPick) => (row, text) =>
  Object.assign(
    button(text, () => onPick(pairOf(row)), "link"),
    { title: "Show the samples" },
  );

/**
 * The gene against every other, as the screen would judge each pair.
 * Gives the `first` pair, the `total` of partners, a sentence `about` them, and the table's `route`
 * and `options`.
 */
async function computedPartners(shown, { index, side }, onPick, signal) {
  const ask = (more) => get(withQuery(`${shown.path}/partners`, { index, side, ...more }), signal);
  const passing = await ask({ where: "passes=true", limit: 0 });
  const all = await ask({ limit: 1 });
  const pairOf = (row) =>
    row.side === "a"
      ? { source_index: row.index, target_index: index }
      : { source_index: index, target_index: row.index };
  const isOfChanges = shown.job.kind === "differential";
  const groups = (!isOfChanges && shown.result.treatments) || [];
  const noun = isOfChanges ? "changed pair" : "partner";
  const among = `${groups.length ? " common to every group" : ""} among the ${plural(all.total, "other gene")}`;
  const about = passing.total
    ? `It has ${plural(passing.total, noun)}${among}.`
    : `It has no ${noun}${among}. These come closest, and each may be chance.`;
  const choices = [
    ...(passing.total ? [[`${sentenceCase(noun)}s only`, "passes=true"]] : []),
    ["Every gene"],
    ...groups.map((name) => [`Partners in ${name}`, `passes_${name}=true`]),
  ];
  const pick = scatterButton(pairOf, onPick);
  const options = {
    filters: () => ({ index, side }),
    subsets: { label: "Partners to list", choices },
    help: columnHelp(shown.job.kind, "edges"),
    hidden: ["side", ...groups.map((name) => `passes_${name}`)],
    empty: "There are none.",
    titles: { variable: "Partner", ...(isOfChanges && { passes: "Changes" }) },
    cells: { r: pick, difference: pick },
  };
  return { route: "partners", first: pairOf(all.items[0]), total: passing.total, about, options };
}

/** Likewise, from the table of edges, with the gene's own name left out of every row. */
async function keptPartners(shown, { index, side }, onPick, signal) {
  const page = await get(withQuery(`${shown.path}/edges`, { index, side, limit: 1 }), signal);
  const pick = scatterButton((row) => row, onPick);
  const all = columnsOf(shown, {
    help: columnHelp(shown.job.kind, "edges"),
    cells: { r: pick, difference: pick },
  });
  const isSource = (row) => (side ? side === "a" : row.source_index === index);
  function columns(page) {
    const every = all(page);
    const named = (name) => every.find((column) => column.name === name);
    const ofPartner = (title, suffix) => ({
      title,
      cell: (row) => named(`${isSource(row) ? "target" : "source"}${suffix}`).cell(row),
    });
    return [
      ofPartner("Partner", ""),
      ...(named("source_symbol") ? [ofPartner("Symbol", "_symbol")] : []),
      ...every.filter(({ name }) => !ENDS.includes(name)),
    ];
  }
  const more = lacksPairs(shown.result)
    ? " Only the strongest were kept, so it may have more."
    : "";
  const about = `It is in ${count(page.total)} of the result's pairs.${more}`;
  const options = { filters: () => ({ index, side }), columns, empty: "" };
  return { route: "edges", first: page.items[0], total: page.total, about, options };
}

function partnersOf(shown, ...rest) {
  const { job, result } = shown;
  // Whose neighbour a gene is depends on all the others, so only the whole screen can tell.
  if (job.kind === "modules" || (result.run.options.neighbours && lacksPairs(result)))
    return keptPartners(shown, ...rest);
  return computedPartners(shown, ...rest).catch((error) => {
    if (error.status !== GONE) throw error;
    return keptPartners(shown, ...rest);
  });
}

function partnerPanels(shown, gene, signal) {
  const scatter = scatterCard(shown, signal);
  scatter.element.hidden = true;
  function onPick(pair) {
    scatter.show(pair);
    scatter.element.scrollIntoView({ block: "nearest" });
  }
  const [about, error] = [h("p", { role: "status" }, "Finding its partners…"), errorBox()];
  const [list, below] = [card("Partners", about, error), h("div")];
  reporting(error, async () => {
    const found = await partnersOf(shown, gene, onPick, signal).finally(() => fill(about));
    fill(about, found.about);
    if (!found.first) return;
    const table = { label: "partners", file: `partners of ${geneName(gene)}`, ...found.options };
    list.append(
      resultTable(shown, found.route, table, signal),
      h("p.help", {}, "Choose a correlation to see the samples behind it."),
    );
    scatter.element.hidden = false;
    scatter.show(found.first);
    // It is drawn from the pairs that were kept, and would belie the table if any are missing.
    if (lacksPairs(shown.result) || found.total < FEWEST_DRAWN) return;
    const network = figureOf(shown, { name: "network", title: "Its partners" }, signal);
    fill(below, h("div.figures", {}, network.element));
    network.show({ index: gene.index, side: gene.side });
  });
  return [h("div.explorer", {}, list, scatter.element), below];
}

export async function geneView(shown, subject, signal) {
  const gene = { side: subject.side, ...(await geneAt(shown, subject, signal)) };
  const { module } = gene;
  const toModule =
    module > 0 && h("a.plain", { href: addressOf(shown.job, { module }) }, `Open module ${module}`);
  const outcome = outcomeOf(gene);
  return [
    subheading(
      shown,
      signal,
      geneName(gene),
      outcome[0].toUpperCase() + outcome.slice(1),
      toModule,
    ),
    !gene.reason && partnerPanels(shown, gene, signal),
  ];
}
