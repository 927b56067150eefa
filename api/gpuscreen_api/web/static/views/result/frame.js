// What the views of a result share: the way back, the search for a gene, and lists of figures.

import { get, withQuery } from "../../api.js";
import { debounced, errorBox, fill, h, heading, latest, reporting } from "../../dom.js";
import { figure } from "../../figure.js";
import { count, plural } from "../../format.js";
import { titleOf } from "../../titles.js";
import { addressOf, opener } from "./addresses.js";
import { fileStem, slug } from "./file-names.js";

const MOST_MATCHES = 8;

export const hasGenes = ({ tables }) => "edges" in tables;

export const geneName = ({ variable, symbol }) =>
  symbol && symbol !== variable ? `${symbol} (${variable})` : String(variable);

/** What became of a row of the table of variables. */
export function outcomeOf({ degree, module, change, reason }) {
  if (reason) return `left out: ${reason}`;
  if (change) return change === "rewired" ? change : `${change} links`;
  if (change === null) return "no change found as a whole";
  if (module) return `module ${module}`;
  if (module === 0) return "in no module";
  return degree ? plural(degree, "partner") : "not found";
}

/** The row of the table of variables for a gene `{index, side}`. */
export async function geneAt({ path }, { index, side }, signal) {
  const { items } = await get(withQuery(`${path}/variables`, { index, side }), signal);
  if (!items.length) throw new Error("This result has no such gene.");
  return items[0];
}

/** A box that finds any gene of the data, whether or not the result lists it. */
export function geneSearch({ job, path, result }, signal) {
  if (!hasGenes(result)) return null;
  const input = h("input", {
    type: "search",
    placeholder: "Look up any gene",
    "aria-label": "Look up any gene",
  });
  const [matches, error] = [h("div.matches", { role: "status" }), errorBox()];
  const link = (gene) =>
    h("a", { href: addressOf(job, gene) }, geneName(gene), h("span.muted", {}, outcomeOf(gene)));
  let isEntered = false;
  const look = latest((superseded) =>
    reporting(error, async () => {
      const search = input.value.trim();
      if (!search) return fill(matches);
      const address = withQuery(`${path}/variables`, { search, limit: MOST_MATCHES });
      const { items, total } = await get(address, AbortSignal.any([signal, superseded]));
      const more = total - items.length;
      fill(
        matches,
        items.map(link),
        !total && h("p.muted", {}, "No gene of the data has this in its name or symbol."),
        more > 0 && h("p.muted", {}, `and ${count(more)} more`),
      );
      if (isEntered) matches.querySelector("a")?.click();
      isEntered = false;
    }),
  );
  const lookSoon = debounced(look);
  input.oninput = () => {
    isEntered = false;
    lookSoon();
  };
  function onsubmit(event) {
    event.preventDefault();
    isEntered = true;
    look();
  }
  return h("form.lookup", { role: "search", onsubmit }, input, h("div", {}, error, matches));
}

/** The top of a view of one part of a result. */
export const subheading = (shown, signal, title, subtitle, ...actions) => [
  h(
    "nav.sections",
    { "aria-label": "Result" },
    h("a.back", { href: addressOf(shown.job) }, titleOf(shown.job)),
    geneSearch(shown, signal),
  ),
  heading(title, subtitle, actions),
];

/** A figure of the result, whose genes, pairs and modules open when they are clicked. */
export function figureOf({ job, path, result }, { name, title }, signal) {
  const fileName = (drawn) => `${fileStem(job)}-${slug(drawn.title.toLowerCase())}`;
  const onPick = hasGenes(result) ? opener(job) : null;
  const { element, show } = figure({ title, signal, fileName, onPick });
  return { element, show: (query) => show(withQuery(`${path}/figures/${name}`, query)) };
}

/** A grid of figures, as `{element, show(query)}`. Each gets the options that it takes. */
export function figureGrid(shown, entries, signal) {
  const figures = entries.map((entry) => figureOf(shown, entry, signal));
  const elements = figures.map(({ element }) => element);
  // One at a time, so that the tables and the user's clicks never wait behind them.
  async function show(query = {}) {
    for (const [k, { options }] of entries.entries()) {
      const taken = Object.entries(query).filter(([name]) => options.includes(name));
      await figures[k].show(Object.fromEntries(taken));
    }
  }
  return { element: elements.length > 0 && h("div.figures", {}, elements), show };
}
