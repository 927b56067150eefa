// Earlier jobs and uploads.

import { get, remove, withQuery } from "../api.js";
import { shapeOf, UPLOADS } from "../datasets.js";
import { action, button, card, errorBox, fill, h, heading, openDialog, reporting } from "../dom.js";
import { date, plural, sentenceCase } from "../format.js";
import { isOver } from "../jobs.js";
import { pagedTable } from "../table.js";
import { settingsOf, titleOf } from "../titles.js";

const JOBS = "v1/jobs";
const REFRESH_MILLISECONDS = 2000;
const MOST_NAMED = 5;

/** `ask(item)` gives the dialog's `{words, path()}`, where `path()` is what to delete. */
function deleteColumn({ describe, ask, onDeleted }) {
  function confirm(item) {
    const [error, { words, path }] = [errorBox(), ask(item)];
    const agreed = async () => {
      await remove(path());
      dialog.close();
      onDeleted();
    };
    const dialog = openDialog(`Delete ${describe(item)}?`, [
      words,
      error,
      h("div.row", {}, action("Delete for good", error, agreed, "primary")),
    ]);
  }
  const cell = (item) =>
    Object.assign(
      button("Delete", () => confirm(item), "link"),
      { ariaLabel: `Delete ${describe(item)}` },
    );
  return { title: h("span.unseen", {}, "Actions"), numeric: true, cell };
}

const described = (job) =>
  h(
    "div.entry",
    {},
    h("a", { href: `#/jobs/${job.id}` }, titleOf(job)),
    h("p.help", {}, settingsOf(job).join(" · ") || "Default settings"),
  );

function statusOf({ status }) {
  return h(`span.status.${status}`, {}, status === "succeeded" ? "Done" : sentenceCase(status));
}

export function jobTable(signal, size) {
  const columns = [
    { title: "Result", cell: described },
    { title: "Started", cell: (job) => date(job.created) },
    { title: "Status", cell: statusOf },
    deleteColumn({
      describe: (job) => `“${titleOf(job)}”`,
      ask: (job) => ({
        words: h("p", {}, "The job and its result are removed. Its data stays."),
        path: () => `${JOBS}/${job.id}`,
      }),
      onDeleted: () => table.load(),
    }),
  ];
  let timer;
  // Redrawing would take the keyboard's place away, so it waits while that is in the table.
  const refresh = () =>
    table.element.querySelector("table:focus-within") ? watch() : table.load();
  const watch = () => {
    timer = setTimeout(refresh, REFRESH_MILLISECONDS);
  };
  const table = pagedTable({
    label: "Results",
    path: JOBS,
    signal,
    size,
    empty: "Nothing has been screened yet.",
    columns({ items }) {
      clearTimeout(timer);
      if (!items.every(isOver)) watch();
      return columns;
    },
  });
  return table;
}

const fileName = ({ name }) => name ?? "Unnamed data";

/** A line for each worksheet of the file that has been read. */
function readings(upload) {
  function line(dataset) {
    const { id, holds, part, sample_sheet: sheet, annotation } = dataset;
    const name = part ? `${fileName(upload)} (${part})` : fileName(upload);
    const attached = [sheet, annotation].filter(Boolean).map((each) => `with ${fileName(each)}`);
    return [
      ["matrix", "table"].includes(holds) ? h("a", { href: `#/datasets/${id}` }, name) : name,
      h("p.help", {}, [shapeOf(dataset), ...attached].join(" · ")),
    ];
  }
  return h("div.entry", {}, upload.current.map(line));
}

async function jobsUsing({ current, earlier }) {
  const jobs = [];
  for (let page; !page || (page.items.length && jobs.length < page.total); ) {
    page = await get(withQuery(JOBS, { offset: jobs.length, limit: 1000 }));
    jobs.push(...page.items);
  }
  const ids = [...current, ...earlier].map(({ id }) => id);
  return jobs.filter(({ request }) => request.inputs.some(({ dataset }) => ids.includes(dataset)));
}

/** They may not bear its name: it may be their gene sets, or have had another name then. */
function resultsOf(upload) {
  const list = h("ul.help");
  reporting(list, async () => {
    const titles = (await jobsUsing(upload)).map(titleOf);
    const more = titles.splice(MOST_NAMED).length;
    if (more) titles.push(`and ${plural(more, "other")}`);
    fill(
      list,
      titles.map((title) => h("li", {}, title)),
    );
  });
  return list;
}

function askAboutUpload(upload) {
  const keep = h("input", { type: "checkbox" });
  return {
    words: [
      h(
        "p",
        {},
        "The file is removed, with its sample sheets and every result that was made from it.",
      ),
      resultsOf(upload),
      h("label.check", {}, keep, "Keep the results. They can then no longer show samples."),
    ],
    path: () => withQuery(`${UPLOADS}/${upload.digest}`, { keep_results: keep.checked }),
  };
}

function uploadTable(signal, onDeleted) {
  return pagedTable({
    label: "Data",
    path: UPLOADS,
    signal,
    empty: "Nothing has been uploaded yet.",
    columns: () => [
      { title: "File", cell: readings },
      { title: "Added", cell: (each) => date(each.created) },
      deleteColumn({ describe: fileName, ask: askAboutUpload, onDeleted }),
    ],
  });
}

export function historyView({ signal }) {
  const jobs = jobTable(signal);
  const uploads = uploadTable(signal, () => Promise.all([jobs.load(), uploads.load()]));
  return [
    heading("History", "Open a result, or screen a file again without sending it again."),
    h("div.stack.history", {}, card("Results", jobs.element), card("Data", uploads.element)),
  ];
}
