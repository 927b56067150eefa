// Downloads, the calls that repeat a job, and its methods.

import { download, get, withQuery } from "../../api.js";
import { clientCall, curlCall, libraryCall } from "../../calls.js";
import { DATASETS } from "../../datasets.js";
import { action, button, card, errorBox, fill, h, reporting, tabs } from "../../dom.js";
import { count, text } from "../../format.js";
import { lacksPairs } from "../../jobs.js";
import { fileStem } from "./file-names.js";

const FORMATS = {
  xlsx: "Excel",
  tsv: "Tab-separated text",
  csv: "CSV",
  parquet: "Parquet",
  graphml: "Text, with every pair as GraphML",
  saved: "To open in Python",
};
// A worksheet of more is slow to write and to open.
const MOST_ROWS_FOR_EXCEL = 100_000;

export const downloadReport = ({ job, path }) =>
  download(`${path}/report`, `${fileStem(job)}-report.html`);

const offer = (controls, about) =>
  h("div.offer", {}, h("div.row", {}, controls), h("p.help", {}, about));

function tablesOffer({ job, path, result }, error) {
  const { tables } = result;
  const isLarge = Object.values(tables).some(({ rows }) => rows > MOST_ROWS_FOR_EXCEL);
  const formats = Object.entries(FORMATS).filter(([name]) => name !== "graphml" || tables.edges);
  const option = ([value, label]) =>
    h("option", { value, selected: isLarge && value === "tsv" }, label);
  const menu = h("select", { name: "format", "aria-label": "Format" }, formats.map(option));
  const isCut = lacksPairs(result);
  function save() {
    const query = { format: menu.value, allow_truncated: isCut || null };
    return download(withQuery(`${path}/download`, query), `${fileStem(job)}-${menu.value}.zip`);
  }
  const pairs = isCut
    ? ` It has the strongest ${count(tables.edges.rows)} of the ${count(result.n_edges)} pairs.`
    : "";
  return offer(
    [action("All tables", error, save), menu],
    `A zip, with the settings and notes.${pairs}`,
  );
}

function files(shown) {
  const { job, path, result } = shown;
  const error = errorBox();
  const network = () => download(`${path}/network`, `${fileStem(job)}-network.graphml`);
  return card(
    "Files",
    offer(
      action("Report", error, () => downloadReport(shown)),
      "One page with the findings, figures and methods, which opens in any browser.",
    ),
    result.tables.edges?.rows > 0 &&
      offer(
        action("Network for Cytoscape", error, network),
        "In Cytoscape, choose File > Import > Network from File. A large network is cut to each gene's strongest pairs, so that it opens.",
      ),
    tablesOffer(shown, error),
    error,
  );
}

function copyable(content, about) {
  const status = h("span.muted", { role: "status" });
  async function copy() {
    getSelection().selectAllChildren(content);
    // The newer clipboard interface is missing where a lab serves plain HTTP.
    fill(status, document.execCommand("copy") ? "Copied" : "Selected: copy it with the keyboard");
  }
  return h(
    "div.stack",
    {},
    content,
    h("div.row", {}, button("Copy", copy), status, h("p.help.push", {}, about)),
  );
}

const code = (source, about) => copyable(h("pre", {}, source), about);

function ownFiles(job, signal) {
  const [panel, error] = [h("div"), errorBox()];
  reporting(error, async () => {
    const read = ({ dataset }) => get(`${DATASETS}/${dataset}`, signal);
    const datasets = await Promise.all(job.request.inputs.map(read));
    fill(
      panel,
      code(
        libraryCall(job, datasets),
        "Runs without the service, in the folder that has your files.",
      ),
    );
  });
  return fill(panel, error);
}

function calls(job, signal) {
  const about = "Runs on this service, with the data stored there.";
  const fromFiles = job.request.inputs.every(
    ({ name, sample_info }) => name?.includes(".") && !sample_info,
  );
  const entries = [
    ["curl", () => code(curlCall(job), about)],
    ["Python", () => code(clientCall(job), about)],
    fromFiles && ["Python, on your files", () => ownFiles(job, signal)],
  ];
  return card("Repeat it", tabs("Calls", entries.filter(Boolean)));
}

export const downloads = (shown, signal) =>
  h("div.sides", {}, files(shown), calls(shown.job, signal));

export function methods({ account: { methods: paragraph, references }, result: { run } }) {
  const cited = references.map((reference) => h("li", {}, reference));
  const seconds = Object.values(run?.seconds ?? {}).reduce((sum, each) => sum + each, 0);
  return h(
    "div.card",
    {},
    copyable(
      h("div.stack.prose", {}, h("p", {}, paragraph), h("ul.help", {}, cited)),
      run &&
        `Computed by version ${run.version} on the ${run.device.toUpperCase()} in ${text(seconds)} s.`,
    ),
  );
}
