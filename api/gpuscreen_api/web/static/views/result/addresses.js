// Each view of a result has an address, so that it can be kept, and left with the Back button.

import { withQuery } from "../../api.js";

/**
 * That of a gene `{index, side}`, a pair `{source_index, target_index}`, a `{module, trait}` or a
 * comparison `{compare}`; with no subject, that of the overview. Figures' clicks give such subjects.
 */
export function addressOf(job, subject = {}) {
  const {
    index,
    side,
    source_index: source,
    target_index: target,
    module,
    trait,
    compare,
  } = subject;
  const pair = source === undefined ? null : `${source}-${target}`;
  const query = index === undefined ? { pair, module, trait, compare } : { gene: index, side };
  return withQuery(`#/jobs/${job.id}`, query);
}

/** The subject that an address names, with the name of its `view`. */
export function subjectOf(query) {
  if (query.has("gene"))
    return { view: "gene", index: Number(query.get("gene")), side: query.get("side") };
  if (query.has("pair")) {
    const [source_index, target_index] = query.get("pair").split("-").map(Number);
    return { view: "pair", source_index, target_index };
  }
  if (query.has("module"))
    return { view: "module", module: Number(query.get("module")), trait: query.get("trait") };
  return query.has("compare") ? { view: "comparison", compare: query.get("compare") } : null;
}

/** For a figure's `onPick`. */
export const opener = (job) => (subject) => {
  location.hash = addressOf(job, subject);
};
