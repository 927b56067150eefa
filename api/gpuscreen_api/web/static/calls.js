// The calls that repeat a job. Names come from users' files, so every one is quoted.

import { bodyOf } from "./jobs.js";
import { currentKey } from "./key.js";
import { callOf, inputsOf } from "./schema.js";

const KEY_VARIABLE = "GPUSCREEN_API_KEY";

const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curlCall({ kind, request }) {
  return [
    `curl --fail-with-body ${shellWord(new URL(callOf(kind).path, location).href)}`,
    currentKey() && `-H "Authorization: Bearer $${KEY_VARIABLE}"`,
    "-H 'Content-Type: application/json'",
    `--data-raw ${shellWord(JSON.stringify(bodyOf(kind, request)))}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}

/** A Python literal. JSON's strings and numbers are Python's too. */
function literal(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  return Array.isArray(value) ? `[${value.map(literal).join(", ")}]` : JSON.stringify(value);
}

function invoke(name, positional, keywords) {
  const named = Object.entries(keywords).map(([key, value]) => `${key}=${literal(value)}`);
  return `${name}(${[...positional, ...named].join(", ")})`;
}

function script({ kind, request }, { imports, setUp = [], owner, sources }) {
  const { inputs, options, treatment_names: names } = request;
  const { group, inputs: declared } = callOf(kind);
  const { data: files, keywords } = inputsOf({ kind, request });
  const variables = inputs.map((each, k) =>
    files.length > 1 && files.includes(each) ? `data_${k + 1}` : each.field,
  );
  const several = declared[0]?.several;
  let data = variables.filter((_, k) => files.includes(inputs[k]));
  if (names) data = [`{${names.map((name, k) => `${literal(name)}: ${data[k]}`).join(", ")}}`];
  else if (several && (group === "mixture" || inputs[0].field === several))
    data = [`[${data.join(", ")}]`];
  data.push(...keywords.map(({ field }) => `${field}=${field}`));
  const call = `${owner}.${group === "mixture" ? "mixture." : ""}${kind}`;
  return [
    ...imports,
    "",
    ...setUp,
    ...sources.map((source, k) => `${variables[k]} = ${source}`),
    `result = ${invoke(call, data, options)}`,
    "print(result)",
  ].join("\n");
}

/** Python that runs the job on this service again. */
export function clientCall(job) {
  const address = literal(new URL(".", location).href);
  const key = currentKey() ? `, api_key=os.environ["${KEY_VARIABLE}"]` : "";
  return script(job, {
    imports: [...(key ? ["import os"] : []), "import gpuscreen as gs"],
    setUp: [`client = gs.Client(${address}${key})`],
    owner: "client",
    sources: job.request.inputs.map(({ dataset }) => `client.dataset(${literal(dataset)})`),
  });
}

/** Python that runs the job on the user's own copies of the files behind `datasets`. */
export function libraryCall(job, datasets) {
  function read({ holds, reading, part, sample_sheet: sheet, annotation }, k) {
    // The page puts a chosen worksheet after the name of its file.
    const name = job.request.inputs[k].name.replace(` (${part})`, "");
    if (holds === "gene_sets" || holds === "genes") return literal(name);
    const ofScores = /\.npy$/i.test(name) ? "np.load" : "gs.io.read_table";
    const keywords = {
      ...(sheet && { sample_sheet: sheet.name }),
      ...(annotation && { annotation: annotation.name }),
      ...reading,
    };
    return invoke(holds === "table" ? ofScores : "gs.read", [literal(name)], keywords);
  }
  const sources = datasets.map(read);
  const numpy = sources.some((source) => source.startsWith("np.")) ? ["import numpy as np"] : [];
  return script(job, { imports: ["import gpuscreen as gs", ...numpy], owner: "gs", sources });
}
