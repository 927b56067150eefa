// The Run button, and beside it everything that makes this job other than the default.

import { post } from "../../api.js";
import {
  button,
  errorBox,
  fill,
  h,
  message,
  openDialog,
  reporting,
  showControl,
  whileBusy,
} from "../../dom.js";
import { count, plural } from "../../format.js";
import { bodyOf, start } from "../../jobs.js";
import { callOf, hasRoute } from "../../schema.js";

// An estimate takes a second or so. Fewer multiplications than this are over in a few minutes.
const WORK_WORTH_ESTIMATING = 3e13;
// The passes over all pairs to allow for, in a screen that is known to permute and in any other.
const [PASSES_IF_PERMUTED, PASSES_OTHERWISE] = [2000, 30];
// Estimates are good to a factor of two, so this catches a run of an hour.
const LONG_SECONDS = 1800;

function mayBeLong({ sources }, { kind, request: { options } }) {
  const datasets = sources.map(({ dataset }) => dataset).filter(({ holds }) => holds === "matrix");
  const [n, p] = ["n", "p"].map((size) => Math.max(...datasets.map((each) => each[size])));
  const permutes = options.calibration === "permutation" || kind === "differential";
  const passes = options.permutations ?? (permutes ? PASSES_IF_PERMUTED : PASSES_OTHERWISE);
  return (Math.min(p, options.most_variable ?? p) ** 2 / 2) * n * passes > WORK_WORTH_ESTIMATING;
}

function duration(seconds) {
  const [unit, length] = [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
  ].find(([, each]) => seconds >= 2 * each);
  return plural(Math.round(seconds / length), unit);
}

/** Resolves to whether to go ahead, having asked the user if the job would take long. */
async function isAgreed(settings, { kind, request }, status) {
  const path = `${callOf(kind).path}/estimate`;
  if (!hasRoute(path) || !mayBeLong(settings, { kind, request })) return true;
  fill(status, "Estimating how long it will take…");
  const { seconds, scans } = await post(path, bodyOf(kind, request)).finally(() => fill(status));
  if (seconds < LONG_SECONDS) return true;
  const cause = scans > 1 ? `It goes through every pair ${count(scans)} times. ` : "";
  const dialog = openDialog(
    `This would take about ${duration(seconds)}`,
    h(
      "form.stack",
      { method: "dialog" },
      h("p", {}, cause, "Half the genes would take a quarter of the time."),
      h("p.muted", {}, "A run goes on after you close the tab, and can be cancelled."),
      h(
        "div.row",
        {},
        h("button.primary", { value: "most_variable" }, "Use fewer genes"),
        h("button.plain", { value: "run" }, "Run it anyway"),
      ),
    ),
  );
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  if (dialog.returnValue === "most_variable") showControl("most_variable");
  return dialog.returnValue === "run";
}

/**
 * As `{element, submit(), showSamples(count), showError(text)}`. `insist()` is called to point out problems, and
 * `onLeave()` before a job starts.
 */
export function runBar(settings, { form, insist, onLeave }) {
  const run = h("button.primary", { form }, "Run the screen");
  const [title, samples, aside] = [
    button(null, () => showControl("question"), "link"),
    h("span.muted"),
    h("p.help"),
  ];
  title.title = "Ask another question";
  const [chips, error] = [h("ul.chips", { "aria-label": "Settings" }), errorBox()];

  const status = h("p.help", { role: "status" });
  let used = null;

  function chip({ name, text, isFaulty, remove }) {
    function onRemove() {
      remove();
      run.focus({ preventScroll: true });
    }
    return h(
      isFaulty ? "li.faulty" : "li",
      {},
      h(
        "button.setting",
        { type: "button", title: text, onclick: () => showControl(name) },
        isFaulty && "⚠ ",
        text,
      ),
      remove && Object.assign(button("×", onRemove, "remove"), { ariaLabel: `Remove ${text}` }),
    );
  }

  function show() {
    const unused = settings.unused();
    const stale = settings.sources.filter(({ isStale }) => isStale);
    fill(title, settings.question.title);
    showSamples(used);
    fill(chips, settings.chips().map(chip));
    fill(
      aside,
      stale.map(({ fileName }) => `${fileName} will be read again first. `),
      unused.length > 0 && `Not used by this question: ${unused.join("; ")}.`,
    );
  }

  function showSamples(number) {
    used = number;
    const { n } = settings.dataset;
    // The groups to compare, or another file, decide on the samples too.
    const isKnown =
      used !== null &&
      !("compare" in settings.options) &&
      settings.sources.every((each, k) => !each.isStale && (!k || each.dataset.holds !== "matrix"));
    fill(samples, isKnown && `in ${used < n ? `${count(used)} of ` : ""}${plural(n, "sample")}`);
  }

  async function submit() {
    for (const source of settings.sources) if (source.isStale) await source.readAgain();
    const job = settings.job();
    const [faulty] = Object.keys(job.problems);
    if (faulty) {
      insist();
      return showControl(faulty);
    }
    const shown = JSON.stringify(job);
    const isAgreedTo = await isAgreed(settings, job, status);
    if (!isAgreedTo || !run.isConnected) return;
    // It was edited while the estimate was made.
    if (JSON.stringify(settings.job()) !== shown) return submit();
    onLeave();
    await start(job.kind, job.request);
  }

  settings.addEventListener("change", () => {
    fill(error);
    show();
  });
  show();
  const summary = h(
    "div.summary",
    {},
    h("p", {}, title, " ", samples),
    chips,
    aside,
    status,
    error,
  );
  return {
    element: h("section.run", { "aria-label": "What will run" }, run, summary),
    submit: () => whileBusy(run, () => reporting(error, submit)),
    showSamples,
    showError: (text) => fill(error, message(text)),
  };
}
