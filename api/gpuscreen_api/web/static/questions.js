// The questions that the form asks, and the jobs that answer them.

import { withQuery } from "./api.js";

/** The ways to set a screen's threshold, which exclude each other, and the value each starts at. */
export const CUTS = {
  alpha: {
    words: "By the chance of any false discovery",
    start: 0.05,
    help: "The strictest way: the chance that even one finding is false.",
  },
  fdr: {
    words: "By the share of false findings",
    start: 0.05,
    help: "The share of the findings that may be false.",
  },
  rho: {
    words: "At a correlation that I give",
    start: 0.8,
    help: "Keeps the pairs above it, whatever their error rate.",
  },
  top: {
    words: "To keep the strongest pairs",
    start: 1000,
    help: "How many to keep, whatever their error rate.",
  },
  neighbours: {
    words: "To keep each gene's strongest partners",
    start: 20,
    help: "How many to list, whatever their error rate.",
  },
};

// The first figure is much fuller with the curve.
export const PAGE_DEFAULTS = { curve: true };

/**
 * `title` names the result. A question is answered by the job of the same name, unless it has a
 * `kind`; `fixed` then holds the options that make it that question. `cuts` narrows the ways to set
 * the threshold, `starts` changes their first values, and `without` lists options of the job that it has no use for.
 */
export const QUESTIONS = {
  auto: {
    title: "Correlated genes",
    question: "Which genes move together?",
    about: "Tests every pair of genes in this matrix.",
    cuts: ["alpha", "fdr", "rho", "top"],
  },
  modules: {
    title: "Modules",
    question: "Which modules do they form?",
    about: "Groups the genes, and relates each group to your sample sheet.",
  },
  neighbours: {
    kind: "auto",
    title: "Nearest partners",
    question: "Who are each gene's closest partners?",
    about: "Lists the strongest few for every gene.",
    cuts: ["neighbours"],
    without: ["hub_degree", "curve"],
  },
  partial: {
    kind: "auto",
    fixed: { method: "partial" },
    title: "Direct links",
    question: "Which links are direct?",
    about: "Keeps the pairs that the other genes do not explain.",
    cuts: ["top", "neighbours", "rho"],
    starts: { top: 500, neighbours: 5, rho: 0.1 },
    without: ["hub_degree", "curve", "calibration", "permutations"],
  },
  differential: {
    title: "Changed correlations",
    question: "Which pairs change between two groups?",
    about: "Compares each pair's correlation in one group with that in another.",
  },
  persistent: {
    title: "Correlation in every group",
    question: "Which hold in every group?",
    about: "Keeps the genes that have a partner in each group of samples.",
  },
  cross: {
    title: "Correlation between two sets",
    question: "Which follow another set?",
    about: "Tests against a second matrix, or against genes that you name.",
  },
  discover: {
    title: "Hits",
    question: "Which hits can I claim?",
    about: "A list in which few are false.",
  },
  screen: {
    title: "Cases to keep",
    question: "Which can I discard?",
    about: "A shorter list to measure again, which loses few real hits.",
  },
  detect: {
    title: "Test for any signal",
    question: "Is there any signal?",
    about: "One p-value for the whole study.",
  },
  fit: {
    title: "Share of signals",
    question: "How much signal is there?",
    about: "Estimates the share of real hits, and the noise.",
  },
  multistage: {
    title: "Screen in stages",
    question: "What survives several stages?",
    about: "Follows the cases through fresh measurements.",
  },
  // The form does not ask these.
  design: { title: "Replicates for two stages" },
  enrichment: { title: "Gene sets" },
  preservation: { title: "Preservation of modules" },
};

export function questionOf({ kind, request: { options } }) {
  if (kind !== "auto") return kind;
  if (options.method === "partial") return "partial";
  return options.neighbours ? "neighbours" : kind;
}

/**
 * The address of the form, filled in as `job` was. `question` and `settings` change that, and a
 * setting of null is removed. `focus` names the control to show.
 */
export function formAddress(job, { question, settings, focus = "question" } = {}) {
  if (job.kind in QUESTIONS && !QUESTIONS[job.kind].question) return null;
  return withQuery("#/datasets", {
    like: job.id,
    question,
    settings: settings && JSON.stringify(settings),
    focus,
  });
}
