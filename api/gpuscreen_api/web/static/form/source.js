// A file that a screen is to use: the dataset as it was last read, and how the user wants it read.

import { get, post, withQuery } from "../api.js";
import { DATASETS, UPLOADS } from "../datasets.js";
import { optionsOf } from "../schema.js";
import { Entries, listed } from "./entries.js";
import { asListItem } from "./fields.js";

// Parameters of the route that say which bytes to read, not how.
const SOURCES = ["name", "holds", "digest", "sample_sheet_digest", "annotation_digest"];
const HELP = {
  variables_in: "Unless it is set, the headings decide.",
  skip_columns: "Annotation or bad samples, by heading or number; * stands for any text.",
};

export function readingOptions(holds) {
  const isOffered = ({ name }) =>
    holds === "matrix" ? !SOURCES.includes(name) : holds === "table" && name === "sheet";
  const options = Object.values(optionsOf("post", DATASETS)).filter(isOffered);
  return Object.fromEntries(
    options.map((each) => [each.name, { ...each, help: HELP[each.name] ?? each.help }]),
  );
}

export function addressFor({ columns, skip_columns: skipped, ...others }) {
  const [kept, left] = [columns, skipped].map((names) => listed(names).map(asListItem));
  return withQuery(DATASETS, { ...others, columns: kept, skip_columns: left });
}

/** Read bytes that the service has already. */
export const readAgain = (parameters) => post(addressFor(parameters));

const attachedTo = (dataset) => ({
  sample_sheet_digest: dataset?.sample_sheet?.digest,
  annotation_digest: dataset?.annotation?.digest,
});

/** The entries are its reading options. It sends "change" when it has been read again, too. */
export class Source extends Entries {
  /** `fileName` is what the user last called the file, which a dataset does not know. */
  constructor(dataset, fileName) {
    super(dataset.reading);
    Object.assign(this, { dataset, fileName: fileName ?? dataset.name ?? "Unnamed data" });
  }

  static async of(dataset, signal) {
    return new Source(dataset, (await get(`${UPLOADS}/${dataset.digest}`, signal)).name);
  }

  /** With its worksheet, if one had to be chosen. */
  get name() {
    const { reading, part } = this.dataset;
    return reading.sheet || reading.layer ? `${this.fileName} (${part})` : this.fileName;
  }

  /** The demo, and matrices sent from a program's memory, were never read from a file. */
  get options() {
    const { holds, variables_in: orientation } = this.dataset;
    return holds === "matrix" && !orientation ? {} : readingOptions(holds);
  }

  /** Whether the entries ask for another reading than that of the dataset. */
  get isStale() {
    const { values, problems } = this.read(this.options);
    const differs = (name) =>
      name in problems ||
      JSON.stringify(listed(values[name])) !== JSON.stringify(listed(this.dataset.reading[name]));
    return Object.keys(this.options).some(differs);
  }

  /** The request that reads the file as the entries say, with the same attachments. */
  parameters() {
    const { values, problems } = this.read(this.options);
    const [name, advice] = Object.entries(problems)[0] ?? [];
    if (name) throw new Error(`${name} cannot be used. ${advice}`);
    const { digest, holds } = this.dataset;
    return { name: this.fileName, digest, holds, ...values, ...attachedTo(this.dataset) };
  }

  async readAgain(changes) {
    const parameters = { ...this.parameters(), ...changes };
    const { variables_in: wanted } = parameters;
    if (wanted && wanted !== this.dataset.variables_in) {
      // Attachments describe one way up. They come back when the file is turned back.
      const { earlier } = await get(`${UPLOADS}/${parameters.digest}`);
      const before = earlier.find(
        (each) => each.variables_in === wanted && each.part === this.dataset.part,
      );
      Object.assign(parameters, attachedTo(before));
      if (before) parameters.variables_in = before.reading.variables_in;
    }
    this.replace(await readAgain(parameters));
  }

  /** Read the file as a "matrix" or a "table". Only the choice of worksheet suits both. */
  async readAs(holds) {
    const { name, digest, sheet } = this.parameters();
    this.replace(await readAgain({ name, digest, holds, sheet }));
  }

  replace(dataset) {
    this.dataset = dataset;
    const cleared = Object.keys(this.toJSON()).map((name) => [name, undefined]);
    this.set({ ...Object.fromEntries(cleared), ...dataset.reading });
  }
}
