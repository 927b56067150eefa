// Sending files, with progress and a way to stop.

import { get, upload } from "../api.js";
import { action, button, errorBox, fill, fold, h, latest, message, reporting } from "../dom.js";
import { count } from "../format.js";
import { Entries } from "./entries.js";
import { Fields } from "./fields.js";
import { addressFor, readAgain, readingOptions } from "./source.js";

// One click for the commonest refusals, each known by a word of its message.
const REMEDIES = [
  { clue: "variables_in", label: "Each row is a gene", chosen: { variables_in: "rows" } },
  { clue: "variables_in", label: "Each row is a sample", chosen: { variables_in: "columns" } },
  { clue: "test results", label: "Read it as a table of scores", chosen: { holds: "table" } },
];

function remediesFor(text) {
  const sheets = text.match(/ holds (.*)\. Set sheet /)?.[1].matchAll(/'([^']*)'/g) ?? [];
  return [
    ...REMEDIES.filter(({ clue }) => text.includes(clue)),
    ...[...sheets].map(([, sheet]) => ({ label: `Read ${sheet}`, chosen: { sheet } })),
  ];
}

/** Say why a file that was received could not be read, and offer the reading options. */
function secondTry(parameters, problem, onStored) {
  const [entries, error, remedies] = [new Entries(), errorBox(), h("div.row")];
  const fields = new Fields(entries, readingOptions(parameters.holds));
  entries.addEventListener("change", () => fields.refresh());
  function explain({ message: text }) {
    fill(error, message(text));
    fill(
      remedies,
      remediesFor(text).map(({ label, chosen }) => again(label, chosen)),
    );
  }
  const again = (label, { holds = parameters.holds, ...chosen } = {}) =>
    action(label, error, async () => {
      entries.set(chosen);
      const { values, problems } = entries.read(readingOptions(holds));
      if (Object.keys(problems).length) return fields.refresh(true);
      await readAgain({ ...parameters, ...values, holds }).then(onStored, explain);
    });
  const options = fold(
    "Say how to read it",
    h("div.fields", {}, fields.rest()),
    h("p.actions", {}, again("Read it again")),
  );
  fields.refresh();
  explain(problem);
  return [error, remedies, options];
}

/** The files in a dropped folder, or the dropped file itself, each as `{file, path}`. */
async function filesIn(entry) {
  if (entry.name.startsWith(".")) return [];
  const promised = (target, method) => new Promise((...settle) => target[method](...settle));
  if (entry.isFile) return [{ file: await promised(entry, "file"), path: entry.fullPath.slice(1) }];
  const [reader, found] = [entry.createReader(), []];
  // A folder is listed a part at a time.
  while (true) {
    const children = await promised(reader, "readEntries");
    if (!children.length) return found;
    for (const child of children) found.push(...(await filesIn(child)));
  }
}

const loose = (files) => [...files].map((file) => ({ file, path: file.name }));

async function dropped({ items, files }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.some(({ isDirectory }) => isDirectory)) return loose(files);
  const found = (await Promise.all(entries.map(filesIn))).flat();
  if (!found.length) throw new Error(`${entries[0].name} holds no files.`);
  return found;
}

/** One file's name, that of their folder, or the prefix that GEO gives the three files of 10x. */
function nameOf(files) {
  const [{ file, path }] = files;
  if (files.length === 1) return file.name;
  const prefix = path.match(/^[^/]+(?=\/)|^.+(?=[._-](?:matrix|features|genes|barcodes)\.)/)?.[0];
  const isShared = prefix && files.every((each) => each.path.startsWith(prefix));
  return isShared ? prefix : `${file.name} and ${files.length - 1} more`;
}

function formOf(field, files) {
  const body = new FormData();
  for (const { file, path } of files) body.append(field, file, path);
  return body;
}

/** The `prepare` of a picker whose files become a dataset of their own. */
export const asDataset = (holds) => (files, name) => ({
  parameters: { name, holds },
  body: files.length > 1 ? formOf("file", files) : files[0].file,
});

/** The `prepare` of a picker whose file becomes the "sample_sheet" or "annotation" of a Source. */
export const asAttachment = (source, field) => (files) => {
  if (files.length > 1) throw new Error("Give one file here.");
  return {
    parameters: { ...source.parameters(), [`${field}_digest`]: null },
    body: formOf(field, files),
  };
};

/**
 * A button that takes files, and the place where their progress and errors show. `prepare` gives
 * the request's `{parameters, body}`, and `onStored` gets the dataset and the name of the files.
 */
export function filePicker({ label, style, multiple, prepare, onStored }) {
  const status = h("div.stack.upload");
  const send = latest(async (signal, chosen) => {
    const error = errorBox();
    fill(status);
    await reporting(error, async () => {
      const files = await chosen;
      if (files.length) await sendFiles(files, signal);
    });
    if (error.hasChildNodes()) fill(status, error);
  });

  async function sendFiles(files, signal) {
    const name = nameOf(files);
    const { parameters, body } = prepare(files, name);
    const bar = h("progress", { "aria-label": "Upload" });
    const stage = h("p", { role: "status" }, `Sending ${name}…`);
    const stop = button("Stop", () => send([]), "quiet");
    const onProgress = (share) => {
      bar.value = share;
      if (share < 1) return;
      bar.removeAttribute("value");
      fill(stage, `Reading ${name}…`);
    };
    fill(status, h("div.heading", {}, stage, stop), bar);
    // A refusal in the middle of an upload reaches the browser only as a broken connection.
    const { max_body_bytes: most } = (await get("v1/service", signal)).limits;
    if (files.reduce((sum, { file }) => sum + file.size, 0) > most) throw tooLarge(name, most);
    function finish(dataset) {
      fill(status);
      // The file is kept either way, but someone who has moved on is not called back.
      if (status.isConnected) onStored(dataset, name);
    }
    try {
      finish(await upload(addressFor(parameters), body, { signal, onProgress }));
    } catch (problem) {
      const { digest } = problem;
      if (!digest || parameters.digest || parameters.holds === "gene_sets") throw problem;
      fill(status, secondTry({ ...parameters, digest }, problem, finish));
    }
  }

  function onchange() {
    send(loose(input.files));
    input.value = "";
  }
  const input = h("input", { type: "file", hidden: true, multiple, onchange });
  /** Let `zone` take dropped files. */
  function listenOn(zone) {
    zone.addEventListener("dragover", () => zone.classList.add("over"));
    zone.addEventListener("dragleave", () => zone.classList.remove("over"));
    zone.addEventListener("drop", (event) => {
      zone.classList.remove("over");
      if (event.defaultPrevented) return; // A zone inside this one has taken them.
      event.preventDefault();
      send(dropped(event.dataTransfer));
    });
    return zone;
  }
  return { control: [button(label, () => input.click(), style), input], status, listenOn };
}

const tooLarge = (name, most) =>
  new Error(
    `${name} is larger than this service's limit of ${count(most)} bytes. ` +
      "Compress it, or ask whoever runs the service to raise the limit.",
  );
