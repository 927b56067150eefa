// The first page: bring a file, or try the demo.

import { get, post } from "../api.js";
import { DATASETS } from "../datasets.js";
import { action, card, errorBox, h } from "../dom.js";
import { asDataset, filePicker } from "../form/upload.js";
import { start } from "../jobs.js";
import { PAGE_DEFAULTS } from "../questions.js";
import { jobTable } from "./history.js";

const RECENT = 5;

function dropZone(holds, { title, about, label, style }) {
  const onStored = ({ id }) => location.assign(`#/datasets/${id}`);
  const multiple = holds === "matrix";
  const picker = filePicker({ label, style, multiple, prepare: asDataset(holds), onStored });
  return picker.listenOn(
    h(
      "section.drop",
      {},
      h("h2", {}, title),
      h("p.muted", {}, about),
      h("div.row", {}, picker.control, h("span.muted", {}, "or drop it here")),
      picker.status,
    ),
  );
}

async function runDemo() {
  const { id, name } = await post(`${DATASETS}/demo`);
  await start("auto", {
    inputs: [{ field: "data", dataset: id, name }],
    options: PAGE_DEFAULTS,
  });
}

export async function startView({ signal }) {
  const { total } = await get("v1/jobs?limit=1", signal);
  const error = errorBox();
  return [
    h(
      "div.welcome",
      {},
      h("h1", {}, "Find the genes that move together"),
      h("p.muted", {}, "gpuscreen tests every pair, and tells you how far to trust what it finds."),
    ),
    h(
      "div.drops",
      {},
      dropZone("matrix", {
        title: "Expression matrix",
        about:
          "Genes by samples: TSV, CSV, Excel, GCT, GEO, Parquet, h5ad, R (.rds, .RData) or BIOM, " +
          "compressed or not; or a 10x folder, or its three files. Raw counts are recognised.",
        label: "Choose a matrix",
        style: "primary",
      }),
      dropZone("table", {
        title: "Table of scores",
        about:
          "A z-score or p-value for each gene or compound, such as the output of limma or DESeq2, " +
          "to screen for hits.",
        label: "Choose a table",
      }),
    ),
    h(
      "section.card",
      {},
      h(
        "div.heading",
        {},
        h(
          "div",
          {},
          h("h2", {}, "No file at hand?"),
          h("p.muted", {}, "Screen a simulated study in which a few groups of genes were planted."),
        ),
        action("Run the demo", error, runDemo),
      ),
      error,
    ),
    total > 0 && h("div.history", {}, card("Recent results", jobTable(signal, RECENT).element)),
  ];
}
