// How a file was read, the means to correct that, and the choice of a screen.

import { get } from "../api.js";
import { DATASETS, nameOf, shapeOf, sheetColumns } from "../datasets.js";
import { action, card, errorBox, fold, h, heading, noteList } from "../dom.js";
import { loadPlotly } from "../figure.js";
import { count, plural, text } from "../format.js";
import { plainTable } from "../table.js";
import { filePicker, readAgain, readingFields, readingOptions } from "../upload.js";
import { screenForm } from "./screen-form.js";

const MOST_LEVELS = 6;
const MOST_COLUMNS = 5;

// The same bytes read another way are another dataset.
const open = ({ id }) => location.replace(`#/datasets/${id}`);

function preview({ holds, corner, columns, head }) {
  if (holds === "table") {
    const column = ({ name, type }) => ({
      title: name || "(no name)",
      numeric: type === "number",
      cell: (row) => text(row[name]),
    });
    return plainTable("First rows", columns.map(column), head);
  }
  const sample = (name, j) => ({
    title: String(name),
    numeric: true,
    cell: (i) => text(corner.values[i][j]),
  });
  const gene = { title: "Gene", cell: (i) => String(corner.variables[i]) };
  const symbol = corner.symbols ? [{ title: "Symbol", cell: (i) => corner.symbols[i] }] : [];
  return plainTable(
    "First values",
    [gene, ...symbol, ...corner.samples.map(sample)],
    [...corner.variables.keys()],
  );
}

function facts(dataset) {
  const found = [
    `Values from ${text(dataset.minimum)} to ${text(dataset.maximum)}`,
    dataset.missing ? `${count(dataset.missing)} missing` : "none missing",
    dataset.constant_variables > 0 && `${plural(dataset.constant_variables, "gene")} constant`,
    dataset.repeated_names > 0 && `${plural(dataset.repeated_names, "name")} repeated`,
    dataset.looks_like_counts && "they look like raw counts",
  ];
  return h("p.help", {}, `${found.filter(Boolean).join("; ")}.`);
}

/** The parameters that keep a dataset's sample sheet and annotation when it is read again. */
const attachedTo = ({ sample_sheet: sheet, annotation }) => ({
  sample_sheet_digest: sheet?.digest,
  annotation_digest: annotation?.digest,
});

function corrections(dataset) {
  const { name, digest, holds, reading } = dataset;
  const isMatrix = holds === "matrix";
  // The demo, and matrices sent from a program's memory, were never read from a file.
  if (isMatrix && !dataset.variables_in) return null;
  const read = async (changes) => open(await readAgain({ name, digest, holds, ...changes }));
  const error = errorBox();
  const other = dataset.variables_in === "rows" ? "columns" : "rows";
  // A sample sheet and annotation describe the old samples and genes, so they do not follow a swap.
  const swap = () => read({ ...reading, variables_in: other });
  const retype = () => read({ holds: isMatrix ? "table" : "matrix", sheet: reading.sheet });

  const fields = readingFields(reading);
  const options = readingOptions(fields, holds, "More ways to read it");
  const again = () =>
    read({ ...fields.values(), ...attachedTo(dataset) }).catch((problem) =>
      fields.showError(problem)?.focus(),
    );
  options.append(
    h(
      "p.row.actions",
      {},
      action("Read it again", error, again),
      action(isMatrix ? "It is a table of scores" : "It is a matrix", error, retype, "quiet"),
    ),
    fields.error,
  );
  const orientation = h(
    "div.heading",
    {},
    h("p", {}, `Genes are the file's ${dataset.variables_in}.`),
    action("Swap genes and samples", error, swap),
  );
  return [isMatrix && orientation, options, error];
}

function sheetSummary(dataset) {
  const { n, sample_info: columns, sample_info_levels: sizes } = dataset;
  const describe = (name) =>
    sizes[name] > MOST_LEVELS || sizes[name] === n
      ? `${count(sizes[name])} different values`
      : Object.entries(columns[name]).map(([level, samples]) =>
          h("div", {}, `${level} (${count(samples)})`),
        );
  const list = (names) =>
    h(
      "dl.pairs",
      {},
      names.map((name) => [h("dt", {}, name), h("dd", {}, describe(name))]),
    );
  const names = sheetColumns(dataset);
  if (!names.length) {
    return h(
      "p.muted",
      {},
      "A sample sheet has a row for each sample, and columns such as treatment or batch. You need one only to use such groups.",
    );
  }
  const rest = names.slice(MOST_COLUMNS);
  return [
    list(names.slice(0, MOST_COLUMNS)),
    rest.length > 0 && fold(`${count(rest.length)} more`, list(rest)),
  ];
}

/** A card that takes a file as the form's `field`, which is "sample_sheet" or "annotation". */
function attachmentCard(dataset, field, { title, summary, attach, replace }) {
  const { name, digest, reading, [field]: attached } = dataset;
  function prepare(file) {
    const body = new FormData();
    body.append(field, file);
    const kept = { ...attachedTo(dataset), [`${field}_digest`]: null };
    return { parameters: { name, digest, ...reading, ...kept }, body };
  }
  const picker = filePicker({ label: attached ? replace : attach, prepare, onStored: open });
  const element = card(
    title,
    summary,
    h("div.row", {}, picker.control, attached && h("span.muted", {}, attached.name)),
    picker.status,
  );
  element.addEventListener("drop", (event) => picker.drop(event.dataTransfer.files));
  return element;
}

const samples = (dataset) =>
  attachmentCard(dataset, "sample_sheet", {
    title: "Samples",
    summary: sheetSummary(dataset),
    attach: "Attach a sample sheet",
    replace: "Replace the sample sheet",
  });

function symbols(dataset) {
  const { p, with_symbol: named } = dataset;
  const about = named
    ? `Symbols are known for ${count(named)} of ${plural(p, "gene")}, and show beside the ids.`
    : "If the genes are named by probe or accession, a table of ids and symbols, such as a .chip file or a GEO platform, puts symbols beside them.";
  return attachmentCard(dataset, "annotation", {
    title: "Gene symbols",
    summary: h("p.muted", {}, about),
    attach: "Attach an annotation",
    replace: "Replace the annotation",
  });
}

export async function datasetView({ id, query, signal }) {
  const like =
    query.has("like") && (await get(`v1/jobs/${encodeURIComponent(query.get("like"))}`, signal));
  const [dataset, stored] = await Promise.all([
    get(`${DATASETS}/${id ?? like.request.inputs[0].dataset}`, signal),
    get(`${DATASETS}?limit=100`, signal),
  ]);
  // Ready by the time that a result is. A figure reports it if this fails.
  loadPlotly().catch(() => {});
  const isMatrix = dataset.holds === "matrix";
  const reading = card(
    "How it was read",
    preview(dataset),
    isMatrix && facts(dataset),
    dataset.notes.length > 0 && noteList(dataset.notes),
    corrections(dataset),
  );
  return [
    heading(nameOf(dataset), shapeOf(dataset)),
    h(
      "div.halves",
      {},
      h("div.stack", {}, reading, isMatrix && [samples(dataset), symbols(dataset)]),
      screenForm({ dataset, stored: stored.items, like }),
    ),
  ];
}
