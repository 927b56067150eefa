// Two results side by side, and the choice of the second.

import { get } from "../../api.js";
import { card, h, tiles } from "../../dom.js";
import { count, date, percent } from "../../format.js";
import { plainTable } from "../../table.js";
import { settingsOf, titleOf } from "../../titles.js";
import { addressOf } from "./addresses.js";
import { fileStem } from "./file-names.js";
import { subheading } from "./frame.js";
import { isComparable } from "./next-steps.js";
import { resultTable } from "./tables.js";

const MOST_OFFERED = 100;
const FOUND_IN = { both: "Both", first: "First only", second: "Second only" };

const settingsText = (job) => settingsOf(job).join(" · ") || "Default settings";
const dataOf = (job) => job.request.inputs[0].name;

async function choice({ job }, signal) {
  const { items } = await get(`v1/jobs?status=succeeded&limit=${MOST_OFFERED}`, signal);
  const isAlike = (other) => dataOf(other) === dataOf(job);
  const others = items
    .filter((other) => other.id !== job.id && isComparable(other))
    .sort((a, b) => isAlike(b) - isAlike(a));
  const item = (other) =>
    h(
      "li",
      {},
      h("a", { href: addressOf(job, { compare: other.id }) }, titleOf(other)),
      h("p.help", {}, `${settingsText(other)} · ${date(other.created)}`),
    );
  return card(
    "Compare it with",
    others.length
      ? h("ul.offered", {}, others.map(item))
      : h("p", {}, "There is no other result yet. Go back, change the options, and run it again."),
  );
}

const described = (label, job) =>
  card(label, h("a", { href: addressOf(job) }, titleOf(job)), h("p.muted", {}, settingsText(job)));

function overlapTiles({ both, first_only: first, second_only: second }) {
  const share = (rest, whose) => both + rest > 0 && `${percent(rest / (both + rest))} of ${whose}`;
  return tiles([
    [FOUND_IN.both, count(both)],
    [FOUND_IN.first, count(first), share(first, "the first's")],
    [FOUND_IN.second, count(second), share(second, "the second's")],
  ]);
}

function matchedModules(rows, first, second) {
  const link = (job, module) =>
    module ? h("a", { href: addressOf(job, { module }) }, `Module ${module}`) : "None";
  const columns = [
    { title: "In the first", cell: ({ module }) => link(first, module) },
    { title: "Genes", numeric: true, cell: ({ size }) => count(size) },
    { title: "Most like it in the second", cell: ({ match }) => link(second, match) },
    { title: "Genes shared", numeric: true, cell: ({ shared }) => count(shared) },
    { title: "Of those in either", numeric: true, cell: ({ jaccard }) => percent(jaccard) },
  ];
  return card("Modules", plainTable("Modules", columns, rows));
}

function geneTable(shown, other, signal) {
  const choices = Object.entries(FOUND_IN).map(([name, words]) => [words, `found_in=${name}`]);
  const options = {
    label: "compared genes",
    file: `against ${fileStem(other)}`,
    subsets: { label: "Found in", choices: [["Either result"], ...choices] },
    titles: { found_in: "Found in" },
    cells: { found_in: (row) => FOUND_IN[row.found_in] },
    empty: "There are none.",
  };
  return resultTable(shown, `comparison/${other.id}/variables`, options, signal);
}

async function compared(shown, id, signal) {
  const other = await get(`v1/jobs/${encodeURIComponent(id)}`, signal);
  const comparison = await get(`${shown.path}/comparison/${other.id}`, signal);
  const { variable_overlap: genes, edge_overlap: pairs, modules } = comparison;
  const cut =
    comparison.some_edges_only &&
    h("p.help", {}, "Only the pairs that each result kept, its strongest, are compared.");
  return [
    h("div.sides", {}, described("First", shown.job), described("Second", other)),
    h(
      "div.sides",
      {},
      card("Genes found", overlapTiles(genes)),
      pairs && card("Pairs", overlapTiles(pairs), cut),
    ),
    modules && matchedModules(modules, shown.job, other),
    card(
      "Gene by gene",
      h(
        "p.help",
        {},
        "A gene that only one result found may have just missed the other's threshold. That is no test of a difference.",
      ),
      geneTable(shown, other, signal),
    ),
  ];
}

export const comparisonView = async (shown, { compare }, signal) => [
  subheading(shown, signal, "Two results compared"),
  await (compare ? compared(shown, compare, signal) : choice(shown, signal)),
];
