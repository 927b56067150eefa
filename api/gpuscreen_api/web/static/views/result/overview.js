// A whole result: what was found, then how far to trust it, then the ways to take it away.

import { action, button, errorBox, h, remark } from "../../dom.js";
import { formAddress } from "../../questions.js";
import { notesOf, poissonPart, sheetColumns, sheetInBrief } from "./diagnostics.js";
import { figureGrid, geneSearch } from "./frame.js";
import { keyFigures } from "./key-figures.js";
import { nextSteps } from "./next-steps.js";
import { diagnosticTables, findingTables } from "./tables.js";
import { downloadReport, downloads, methods } from "./take-away.js";

// Not a link, since the address's fragment names the job.
function jump(label, target, style = "quiet") {
  function go() {
    target.tabIndex = -1;
    target.focus({ preventScroll: true });
    target.scrollIntoView();
  }
  return button(label, go, style);
}

function section([title, parts]) {
  const present = parts.flat().filter(Boolean);
  const element = h("section.stack.part", { "aria-label": title }, h("h2", {}, title), present);
  return present.length ? [[title, element]] : [];
}

export function overview(shown, signal) {
  const { job, account } = shown;
  const grid = (wanted) => {
    const entries = account.figures.filter(
      // Those of one module are in its own view.
      ({ diagnostic, options }) => diagnostic === wanted && !options.includes("module"),
    );
    return figureGrid(shown, entries, signal);
  };
  const [findings, checks, sheet] = [grid(false), grid(true), sheetColumns(shown)];
  const sections = Object.entries({
    Findings: [findings.element, findingTables(shown, signal)],
    Diagnostics: [sheet, checks.element, poissonPart(shown), diagnosticTables(shown, signal)],
    Downloads: [downloads(shown, signal)],
    Methods: [methods(shown)],
  }).flatMap(section);
  findings.show().then(() => checks.show());

  const error = errorBox();
  const href = formAddress(job);
  const actions = [
    href && h("a.plain", { href }, "Change the options"),
    action("Download the report", error, () => downloadReport(shown), "primary"),
  ];
  const elements = [
    error,
    h(
      "section.card",
      { "aria-label": "Summary" },
      h("p.headline", {}, remark(account.headline)),
      keyFigures(shown),
      notesOf(shown),
      sheetInBrief(shown),
      nextSteps(shown, sheet && jump("Choose what to adjust for", sheet, "plain")),
    ),
    h(
      "nav.sections",
      { "aria-label": "Sections" },
      h(
        "div.row",
        {},
        sections.map(([title, element]) => jump(title, element)),
      ),
      geneSearch(shown, signal),
    ),
    sections.map(([, element]) => element),
  ];
  return { actions, elements };
}
