// The dialogs behind a click: a gene's partners, and the samples behind a pair.

import { get, withQuery } from "../api.js";
import { DATASETS } from "../datasets.js";
import { button, errorBox, fill, h, openDialog, reporting } from "../dom.js";
import { figure } from "../figure.js";
import { count, text } from "../format.js";
import { lacksPairs } from "../jobs.js";
import { pagedTable, plainTable } from "../table.js";
import { columnsOf } from "./result-tables.js";

const MOST_COLOURS = 8;
const ENDS = ["source", "source_symbol", "target", "target_symbol"];

const withSymbol = (name, symbol) => (symbol ? `${name} (${symbol})` : String(name));

/** A menu of the sample sheet's groupings. It stays hidden if the data has none. */
function colourMenu(job, signal, onchange) {
  const menu = h("select", { onchange });
  const label = h("label.row", { hidden: true }, "Colour the samples by", menu);
  const offer = ({ sample_info_levels: levels }) => {
    const names = Object.keys(levels).filter(
      (name) => levels[name] > 1 && levels[name] <= MOST_COLOURS,
    );
    fill(
      menu,
      h("option", { value: "" }, "Nothing"),
      names.map((value) => h("option", { value }, value)),
    );
    label.hidden = !names.length;
  };
  // If the data is gone, the figure says so.
  get(`${DATASETS}/${job.request.inputs[0].dataset}`, signal).then(offer, () => {});
  return { element: label, read: () => menu.value || null };
}

/** Makes `plot` show the samples behind a pair, as `{control, show(pair)}`. */
function scatterIn(plot, job, signal) {
  let shown;
  const colours = colourMenu(job, signal, () => show(shown));
  function show(pair) {
    shown = pair;
    plot.show(
      withQuery(`v1/jobs/${job.id}/figures/scatter`, { ...shown, colour_by: colours.read() }),
    );
  }
  return { control: colours.element, show };
}

/** The table of edges, with the gene's own name left out of every row. */
function partnerColumns(job, gene, onPick) {
  const all = columnsOf(job, "edges", onPick);
  const isSource = (row) => (gene.side ? gene.side === "a" : row.source_index === gene.index);
  return (page) => {
    const columns = all(page);
    const named = (name) => columns.find((column) => column.name === name);
    const ofPartner = (title, suffix) => ({
      title,
      cell: (row) => named(`${isSource(row) ? "target" : "source"}${suffix}`).cell(row),
    });
    return [
      ofPartner("Partner", ""),
      ...(named("source_symbol") ? [ofPartner("Symbol", "_symbol")] : []),
      ...columns.filter(({ name }) => !ENDS.includes(name)),
    ];
  };
}

/** The table of pairs may lack these, since each passes in one treatment or was not kept. */
function strongestPartners({ index, side }, { job, result }, signal, onPick) {
  const [holder, error] = [h("div.stack"), errorBox()];
  reporting(error, async () => {
    const path = withQuery(`v1/jobs/${job.id}/discoveries`, { index, side });
    const [found] = (await get(path, signal)).items;
    if (!found) return;
    const of = (column, treatment) => found[result.treatments ? `${column}_${treatment}` : column];
    const pair = (partner) =>
      side === "b"
        ? { source: partner, target_index: index }
        : { source_index: index, target: partner };
    const r = (each) =>
      button(text(of("max_r", each)), () => onPick(pair(of("partner", each))), "link");
    // The table has the symbol of one partner, which other treatments may share.
    const partner = (each) =>
      withSymbol(
        of("partner", each),
        of("partner", each) === found.partner && found.partner_symbol,
      );
    const columns = [
      result.treatments && { title: "Treatment", cell: String },
      { title: "Partners", numeric: true, cell: (each) => count(of("degree", each)) },
      { title: "Best partner", cell: partner },
      { title: "r", numeric: true, cell: r },
    ];
    fill(holder, plainTable("Best partners", columns.filter(Boolean), result.treatments ?? [null]));
  });
  return fill(holder, error);
}

function partners(gene, { job, result, explore }, signal) {
  const path = `v1/jobs/${job.id}`;
  const { index, side } = gene;
  const plot = figure({ title: "Partners", signal, onPick, level: "h3" });
  const scatter = scatterIn(plot, job, signal);
  const back = button("Back to all partners", neighbourhood, "quiet");
  const forPairs = h("div.heading", {}, back, scatter.control);
  function neighbourhood() {
    forPairs.hidden = true;
    plot.element.hidden = !result.tables.edges.rows;
    if (!plot.element.hidden) plot.show(withQuery(`${path}/figures/network`, { index, side }));
  }
  function onPick(subject) {
    if ("index" in subject) return explore(subject);
    forPairs.hidden = plot.element.hidden = false;
    scatter.show(subject);
    plot.element.scrollIntoView({ block: "nearest" });
  }
  const table = pagedTable({
    label: "partners",
    path: `${path}/edges`,
    signal,
    searchable: true,
    filters: () => ({ index, side }),
    columns: partnerColumns(job, gene, onPick),
    empty: `None of its pairs ${lacksPairs(result) ? "was kept" : "passes in every treatment"}.`,
  });
  neighbourhood();
  const best =
    (result.treatments || lacksPairs(result)) &&
    strongestPartners(gene, { job, result }, signal, onPick);
  const notes = [
    "Choose an r to see the samples behind it.",
    result.treatments && "The second table has only the pairs that pass in every treatment.",
    lacksPairs(result) &&
      `Only the screen's ${count(result.tables.edges.rows)} strongest pairs were kept, so the gene may have more ` +
        "partners. Raise max_edges to keep them.",
  ];
  return h(
    "div.explorer",
    {},
    h("div.stack", {}, best, table.element, h("p.help", {}, notes.filter(Boolean).join(" "))),
    h("div.stack", {}, plot.element, forPairs),
  );
}

function samples(pair, { job }, signal) {
  const plot = figure({ title: "Samples", signal, level: "h3" });
  const scatter = scatterIn(plot, job, signal);
  scatter.show(pair);
  return [plot.element, scatter.control];
}

/** Gives a function of a gene `{index, side, name, symbol}` or a pair `{source_index, target_index}`. */
export function explorer(job, result, viewSignal) {
  let dialog;
  return function explore(subject) {
    dialog?.close();
    const closing = new AbortController();
    const signal = AbortSignal.any([viewSignal, closing.signal]);
    const [title, build, style] =
      "index" in subject
        ? [withSymbol(subject.name, subject.symbol), partners, "wide"]
        : ["The samples behind a pair", samples, "medium"];
    dialog = openDialog(title, build(subject, { job, result, explore }, signal), style);
    dialog.addEventListener("close", () => closing.abort());
  };
}
