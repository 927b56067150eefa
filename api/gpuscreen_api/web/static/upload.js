// Sending files, with progress and a way to stop.

import { get, post, upload, withQuery } from "./api.js";
import { DATASETS } from "./datasets.js";
import { action, button, errorBox, fill, h, latest } from "./dom.js";
import { Fields } from "./form.js";
import { count } from "./format.js";
import { optionsOf } from "./schema.js";

// Parameters of the route that say which bytes to read, not how.
const SOURCES = ["name", "holds", "digest", "sample_sheet_digest", "annotation_digest"];

// One click for the commonest refusals, each known by a word of its message.
const REMEDIES = [
  { clue: "variables_in", label: "Each row is a gene", chosen: { variables_in: "rows" } },
  { clue: "variables_in", label: "Each row is a sample", chosen: { variables_in: "columns" } },
  { clue: "test results", label: "Read it as a table of scores", chosen: { holds: "table" } },
];

/** The inputs for how a file is read, other than those that `fields` has already. */
export function readingOptions(fields, holds, title) {
  const ofMatrices = Object.keys(fields.options).filter((name) => name !== "sheet");
  return fields.rest(title, { without: holds === "table" ? ofMatrices : SOURCES });
}

export const readingFields = (initial) => new Fields(optionsOf("post", DATASETS), initial);

/** The service parts a list of headings at commas, so each goes in quotes. */
function addressFor({ columns, skip_columns, ...others }) {
  const quoted = (names) => [names ?? []].flat().map((name) => `"${name.replaceAll('"', '""')}"`);
  const headings = { columns: quoted(columns), skip_columns: quoted(skip_columns) };
  return withQuery(DATASETS, { ...others, ...headings });
}

/** Read bytes that the service has already. */
export const readAgain = (parameters) => post(addressFor(parameters));

/** Offer the reading options for a file that was received but could not be read. */
function secondTry(parameters, problem, onStored) {
  const fields = readingFields();
  const options = readingOptions(fields, parameters.holds, "Say how to read it");
  const again = (label, chosen) =>
    action(label, fields.error, () =>
      readAgain({ ...parameters, ...fields.values(), ...chosen }).then(onStored, (error) =>
        fields.showError(error)?.focus(),
      ),
    );
  options.append(h("p.actions", {}, again("Read it again")));
  const remedies = REMEDIES.filter(({ clue }) => problem.message.includes(clue)).map(
    ({ label, chosen }) => again(label, chosen),
  );
  return [remedies.length > 0 && h("div.row", {}, remedies), options, fields.error];
}

/**
 * A button that takes a file, and the place where its progress and errors show. `prepare(file)`
 * gives the request's `{parameters, body}`, and `onStored` gets the dataset.
 */
export function filePicker({ label, style, prepare, onStored }) {
  const status = h("div.stack.upload");
  const send = latest(async (signal, file) => {
    fill(status);
    if (!file) return;
    const bar = h("progress", { "aria-label": "Upload" });
    const stage = h("p", { role: "status" }, `Sending ${file.name}…`);
    const stop = button("Stop", () => send(null), "quiet");
    const onProgress = (share) => {
      bar.value = share;
      if (share < 1) return;
      bar.removeAttribute("value");
      fill(stage, `Reading ${file.name}…`);
    };
    fill(status, h("div.heading", {}, stage, stop), bar);
    const { parameters, body = file } = prepare(file);
    try {
      // A refusal in the middle of an upload reaches the browser only as a broken connection.
      const { max_body_bytes: most } = (await get("v1/service", signal)).limits;
      if (file.size > most) throw new Error(tooLarge(file, most));
      const dataset = await upload(addressFor(parameters), body, { signal, onProgress });
      fill(status);
      // The file is kept either way, but someone who has moved on is not called back.
      if (status.isConnected) onStored(dataset);
    } catch (error) {
      if (signal.aborted) return;
      const { digest } = error;
      const retry =
        body === file && digest && secondTry({ ...parameters, digest }, error, onStored);
      fill(status, fill(errorBox(), error.message), retry);
    }
  });

  const onchange = (event) => {
    event.stopPropagation();
    send(input.files[0]);
    input.value = "";
  };
  const input = h("input", { type: "file", hidden: true, onchange });
  const drop = (files) =>
    files.length > 1
      ? fill(status, fill(errorBox(), "Drop one file. The next page takes any others."))
      : send(files[0]);
  return { control: [button(label, () => input.click(), style), input], status, drop };
}

const tooLarge = (file, most) =>
  `${file.name} is larger than this service's limit of ${count(most)} bytes. ` +
  "Compress it, or ask whoever runs the service to raise GPUSCREEN_MAX_BODY_BYTES.";

/** The `prepare` of a picker whose file becomes a dataset of its own. */
export const asDataset = (holds) => (file) => ({ parameters: { name: file.name, holds } });
