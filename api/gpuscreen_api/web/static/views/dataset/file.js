// How a file was read, the means to correct that, and what is attached to it.

import { sheetColumns } from "../../datasets.js";
import { action, errorBox, fill, fold, h, noteList, redrawn } from "../../dom.js";
import { Fields } from "../../form/fields.js";
import { asAttachment, filePicker } from "../../form/upload.js";
import { count, plural, text } from "../../format.js";
import { plainTable } from "../../table.js";

const MOST_LEVELS = 6;
const MOST_COLUMNS = 5;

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

function corrections(source, isFirst) {
  const { holds, variables_in: orientation } = source.dataset;
  const [fields, error] = [new Fields(source, source.options), errorBox()];
  const isMatrix = holds === "matrix";
  const swap = () =>
    source.readAgain({ variables_in: orientation === "rows" ? "columns" : "rows" });
  const retype = () => source.readAs(isMatrix ? "table" : "matrix");
  const elements = [
    isMatrix &&
      h(
        "div.heading",
        {},
        h("p", {}, `Genes are the file's ${orientation}.`),
        action("Swap genes and samples", error, swap),
      ),
    fold(
      "More ways to read it",
      h("div.fields", {}, fields.rest()),
      h(
        "p.row.actions",
        { "data-control": "holds" },
        action("Read it again", error, () => source.readAgain()),
        isFirst &&
          action(isMatrix ? "It is a table of scores" : "It is a matrix", error, retype, "quiet"),
      ),
    ),
    error,
  ];
  return { elements, refresh: () => fields.refresh() };
}

/** The preview of a Source, which follows it. Only the first file can change its kind. */
export function reading(source, { isFirst = false } = {}) {
  return redrawn(
    source,
    () => source.dataset,
    (dataset) => {
      const canBeRead = Object.keys(source.options).length > 0;
      const { elements, refresh } = canBeRead ? corrections(source, isFirst) : {};
      return {
        elements: [
          preview(dataset),
          dataset.holds === "matrix" && facts(dataset),
          dataset.notes.length > 0 && noteList(dataset.notes),
          elements,
        ],
        refresh,
      };
    },
  );
}

function sheetSummary(dataset) {
  const { n, sample_info: columns, sample_info_levels: sizes } = dataset;
  const describe = (name) =>
    sizes[name] > MOST_LEVELS || sizes[name] === n
      ? `${count(sizes[name])} different values`
      : Object.entries(columns[name]).map(([level, samples]) =>
          h("span", {}, `${level} (${count(samples)})`),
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
      "A table with a row for each sample, and columns such as treatment or batch. It lets you compare groups and adjust for them.",
    );
  }
  const rest = names.slice(MOST_COLUMNS);
  return [
    list(names.slice(0, MOST_COLUMNS)),
    rest.length > 0 && fold(`${count(rest.length)} more`, list(rest)),
  ];
}

function symbolSummary({ p, with_symbol: named }) {
  const about = named
    ? `Symbols are known for ${count(named)} of ${plural(p, "gene")}, and show beside the ids.`
    : "If the genes are named by probe or accession, a table of ids and symbols, such as a .chip file or a GEO platform, puts symbols beside them.";
  return h("p.muted", {}, about);
}

const ATTACHMENTS = {
  sample_sheet: {
    title: "Sample sheet",
    noun: "sample sheet",
    attach: "Attach a sample sheet",
    summary: sheetSummary,
  },
  annotation: {
    title: "Gene symbols",
    noun: "annotation",
    attach: "Attach an annotation",
    summary: symbolSummary,
  },
};

/** The sample sheet and the annotation of a Source. `frame(title, content)` gives each its element. */
export const attachments = (source, frame) =>
  Object.entries(ATTACHMENTS).map(([field, { title, noun, attach, summary }]) => {
    const picker = filePicker({
      label: attach,
      prepare: asAttachment(source, field),
      onStored: (dataset) => source.replace(dataset),
    });
    const content = redrawn(
      source,
      () => source.dataset,
      (dataset) => {
        const [attached, error] = [dataset[field], errorBox()];
        const detach = () => source.readAgain({ [`${field}_digest`]: null });
        fill(picker.control[0], attached ? `Replace the ${noun}` : attach);
        const buttons = h(
          "div.row",
          { "data-control": field },
          picker.control,
          attached && [
            Object.assign(action("Remove", error, detach, "quiet"), {
              ariaLabel: `Remove the ${noun}`,
            }),
            h("span.muted", {}, attached.name),
          ],
        );
        return { elements: [summary(dataset), buttons, error] };
      },
    );
    return picker.listenOn(frame(title, [content, picker.status]));
  });
