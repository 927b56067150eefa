// The samples as the screen will see them, and the means to leave some out or adjust for a column.

import { get, withQuery } from "../../api.js";
import { DATASETS, sheetColumns } from "../../datasets.js";
import {
  action,
  button,
  debounced,
  errorBox,
  fill,
  fold,
  h,
  latest,
  redrawn,
  remark,
  reporting,
} from "../../dom.js";
import { figure } from "../../figure.js";
import { listed, orNothing } from "../../form/entries.js";
import { asListItem, labelled } from "../../form/fields.js";
import { count, plural } from "../../format.js";
import { optionsOf } from "../../schema.js";
import { pagedTable, plainTable } from "../../table.js";

const BLANK = /^(|na|nan|#?n\/a|null|<na>)$/i;
const MOST_GROUPS = 24;
const MOST_COLUMNS = 8;
const MOST_OUTLIERS_NAMED = 8;
// The plot prepares the whole matrix, which for a larger one would hold up the service at each edit.
const MOST_VALUES_UNASKED = 5e7;
const PAUSE_MILLISECONDS = 400;

function toggle(settings, option, names, isWanted) {
  const others = listed(settings.get(option)).filter((each) => !names.includes(each));
  settings.set({ [option]: orNothing(isWanted ? [...others, ...names] : others) });
}

/** Those of the settings that change the samples, or how they are prepared, as a query. */
function preparation(settings) {
  const taken = optionsOf("get", `${DATASETS}/{id}/samples/overview`);
  const { values } = settings.read(settings.options);
  const isTaken = ([name, value]) =>
    name in taken && listed(value).every((each) => taken[name].enum?.includes(each) ?? true);
  const written = ([name, value]) => [
    name,
    taken[name].many ? listed(value).map(asListItem) : value,
  ];
  return Object.fromEntries(Object.entries(values).filter(isTaken).map(written));
}

/** A box for each group of a column. They stand for conditions among the settings. */
function groupTicks(settings, column) {
  const { n, sample_info: info, sample_info_levels: levels } = settings.dataset;
  if (!column || levels[column] > MOST_GROUPS) return {};
  const sizes = { ...info[column] };
  const unlisted = n - Object.values(sizes).reduce((sum, size) => sum + size, 0);
  if (unlisted) sizes[""] = (sizes[""] ?? 0) + unlisted;
  const groups = Object.keys(sizes);
  const conditions = () => listed(settings.get("where"));
  const isOwn = (text) => text.startsWith(`${column}=`) || text.startsWith(`${column}!=`);
  function isKept(group) {
    const has = (sign) => conditions().includes(`${column}${sign}${group}`);
    return has("=") || !(has("!=") || conditions().some((text) => text.startsWith(`${column}=`)));
  }
  function onchange() {
    const kept = groups.filter((_, k) => boxes[k].checked);
    const left = groups.filter((group) => !kept.includes(group));
    // A blank cell never meets a condition with !=, so it would be left out too.
    const keepsBlanks = left.length && kept.some((group) => BLANK.test(group));
    const own =
      keepsBlanks || (kept.length && kept.length < left.length)
        ? kept.map((group) => `${column}=${group}`)
        : left.map((group) => `${column}!=${group}`);
    settings.set({ where: orNothing([...conditions().filter((text) => !isOwn(text)), ...own]) });
  }
  const boxes = groups.map(() => h("input", { type: "checkbox", onchange }));
  const labels = groups.map((group, k) =>
    h("label.check", {}, boxes[k], `${group || "(blank)"} (${count(sizes[group])})`),
  );
  function refresh() {
    for (const [k, group] of groups.entries()) boxes[k].checked = isKept(group);
  }
  const option = { name: "kept_groups", label: `Groups of ${column} to use` };
  return { elements: labelled(option, h("div.choices", { role: "group" }, labels)), refresh };
}

function outlierLine(settings, { outliers }) {
  if (!outliers.length) return h("p", {}, "No sample is an outlier.");
  const more = outliers.length - MOST_OUTLIERS_NAMED;
  const names =
    outliers.slice(0, MOST_OUTLIERS_NAMED).join(", ") + (more > 0 ? ` and ${more} more` : "");
  const leave = () => toggle(settings, "skip_samples", outliers, true);
  return h(
    "p",
    {},
    `${plural(outliers.length, "outlier")}: ${names}. `,
    button(outliers.length > 1 ? "Leave them out" : "Leave it out", leave, "link"),
  );
}

function explained(settings, rows, ticks) {
  if (!rows)
    return h(
      "p.muted",
      {},
      "With a sample sheet, this shows how much each of its columns explains.",
    );
  function adjust({ column }) {
    const onchange = () => toggle(settings, "covariates", [column], box.checked);
    const box = h("input", {
      type: "checkbox",
      name: `adjust ${column}`,
      "aria-label": `Adjust for ${column}`,
      onchange,
    });
    ticks.set(box, () => listed(settings.get("covariates")).includes(column));
    return h("label.check", {}, box, column);
  }
  const share = ({ share: value }) =>
    h(
      "span.share",
      {},
      h("meter", { value, "aria-hidden": "true" }),
      `${Math.round(100 * value)}%`,
    );
  const columns = [
    { title: "Adjust for", cell: adjust },
    { title: "Explains", cell: share },
    { title: "Confounded with", cell: (row) => row.confounded_with || "–" },
  ];
  const isConfounded = rows.some((row) => row.confounded_with);
  const [first, rest] = [rows.slice(0, MOST_COLUMNS), rows.slice(MOST_COLUMNS)];
  return [
    plainTable("Variance explained", columns, first),
    rest.length > 0 && fold(`${rest.length} more`, plainTable("Further columns", columns, rest)),
    h(
      "p.help",
      {},
      "The share of a typical gene's variance, after any adjustment. Genes that differ between groups ",
      "correlate for that reason alone, so adjust for what is technical, such as a batch.",
      isConfounded &&
        " Adjusting for a column also removes part of those that it is confounded with.",
    ),
  ];
}

/** The list of samples, as `{element, refresh}`. `seen()` gives the latest overview. */
function sampleList(settings, path, seen, signal) {
  const rows = new Map();
  function refresh() {
    const skipped = listed(settings.get("skip_samples"));
    const { left_out: leftOut = [], outliers = [], skipped: then = [] } = seen() ?? {};
    for (const [sample, { box, flag }] of rows) {
      // Such a sample was left out by its group or by a pattern, which a tick cannot undo.
      box.disabled = leftOut.includes(sample) && ![...skipped, ...then].includes(sample);
      box.checked = !box.disabled && !skipped.includes(sample);
      fill(flag, outliers.includes(sample) && "outlier");
    }
  }
  function name({ sample }) {
    const onchange = () => toggle(settings, "skip_samples", [sample], !box.checked);
    const [box, flag] = [h("input", { type: "checkbox", onchange }), h("span.flag")];
    rows.set(sample, { box, flag });
    refresh();
    return h("div.check", {}, h("label.check", {}, box, sample), flag);
  }
  const ofSheet = (title) => ({ title, cell: ({ sheet }) => sheet[title] });
  function columns() {
    rows.clear();
    return [{ title: "Use", cell: name }, ...sheetColumns(settings.dataset).map(ofSheet)];
  }
  const element = fold("List the samples, to leave some out");
  const fetchRows = () =>
    element.append(
      pagedTable({ label: "samples", path, signal, searchable: true, columns }).element,
    );
  element.addEventListener("toggle", fetchRows, { once: true });
  return { element, refresh };
}

/** The samples of one dataset, as `{elements, refresh}`. */
function samplesOf(settings, signal, onCount) {
  const { dataset } = settings;
  const path = `${DATASETS}/${dataset.id}/samples`;
  const [error, outliers, shares, notes] = [errorBox(), h("div"), h("div.stack"), h("p.help")];
  const names = sheetColumns(dataset).filter((name) => dataset.sample_info_levels[name] > 1);
  const menu = h(
    "select",
    {},
    h("option", { value: "" }, "Nothing"),
    names.map((value) => h("option", { value }, value)),
  );
  const plot = figure({
    title: "The samples on their principal components",
    signal,
    level: "h3",
  });
  const adjustTicks = new Map();
  let [overview, asked, isChosen] = [null, null, false];
  const list = sampleList(settings, path, () => overview, signal);
  const colours = new EventTarget();
  const groups = redrawn(
    colours,
    () => menu.value,
    (column) => groupTicks(settings, column),
  );

  const draw = () =>
    plot.show(
      withQuery(`${path}/figure`, { ...preparation(settings), colour_by: menu.value || null }),
    );
  menu.onchange = () => {
    isChosen = true;
    showTicks();
    draw();
  };
  function showTicks() {
    colours.dispatchEvent(new Event("change"));
    for (const [box, isTicked] of adjustTicks) box.checked = isTicked();
    list.refresh();
  }

  // The rows keep their first order, so that none moves away from under the pointer.
  const order = [];
  function inOrder(rows) {
    for (const { column } of rows ?? []) if (!order.includes(column)) order.push(column);
    return rows?.toSorted((a, b) => order.indexOf(a.column) - order.indexOf(b.column));
  }

  function show() {
    const focused = shares.querySelector(":focus")?.name;
    adjustTicks.clear();
    fill(shares, overview && explained(settings, inOrder(overview.columns), adjustTicks));
    [...adjustTicks.keys()].find(({ name }) => name === focused)?.focus({ preventScroll: true });
    fill(outliers, overview && outlierLine(settings, overview));
    fill(
      notes,
      overview && remark(overview.notes.filter((note) => !dataset.notes.includes(note)).join(" ")),
    );
    plot.element.hidden = !overview;
    showTicks();
  }

  const load = latest((superseded) =>
    reporting(error, async () => {
      const [skipped, loaded] = [listed(settings.get("skip_samples")), asked];
      try {
        const address = withQuery(`${path}/overview`, preparation(settings));
        overview = { ...(await get(address, AbortSignal.any([signal, superseded]))), skipped };
      } catch (problem) {
        if (superseded.aborted || signal.aborted) return;
        overview = null;
        show();
        throw problem;
      }
      // At first, the colours are those of the column that explains most.
      const leading = overview.columns?.find(({ column }) => names.includes(column));
      if (!isChosen && leading) [menu.value, isChosen] = [leading.column, true];
      if (loaded === asked) onCount(overview.n);
      show();
      await draw();
    }),
  );
  const loadSoon = debounced(() => signal.aborted || load(), PAUSE_MILLISECONDS);

  const isLarge = dataset.n * dataset.p > MOST_VALUES_UNASKED;
  const request = action("Plot the samples", errorBox(), async () => {
    await load();
    request.hidden = Boolean(overview);
  });

  function refresh() {
    showTicks();
    const wanted = JSON.stringify(preparation(settings));
    if (wanted === asked) return;
    onCount(null);
    const isFirst = asked === null;
    asked = wanted;
    if (isLarge) {
      [overview, request.hidden] = [null, false];
      show();
    } else if (isFirst) load();
    else loadSoon();
  }

  const colouring = names.length > 0 && labelled({ name: "colour_by", label: "Colour by" }, menu);
  const elements = [
    isLarge && h("div.row", {}, request),
    error,
    h(
      "div.samples",
      {},
      plot.element,
      h("div.stack", {}, shares, colouring, groups, outliers, notes),
    ),
    list.element,
  ];
  return { elements, refresh };
}

/** `onCount` gets the number of samples in use, or null while that is not known. */
export function samples(settings, viewSignal, onCount) {
  const draw = latest((superseded) => {
    onCount(null);
    if (settings.dataset.holds !== "matrix") return {};
    const { elements, refresh } = samplesOf(
      settings,
      AbortSignal.any([viewSignal, superseded]),
      onCount,
    );
    return {
      elements: h("section.card", { "aria-label": "Samples" }, h("h2", {}, "Samples"), elements),
      refresh,
    };
  });
  return redrawn(settings, () => settings.dataset, draw);
}
