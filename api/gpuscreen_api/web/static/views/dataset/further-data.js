// The inputs for a screen's other files: a second matrix, more groups or stages, and gene sets.

import { shapeOf } from "../../datasets.js";
import { fold, h } from "../../dom.js";
import { labelled } from "../../form/fields.js";
import { Source } from "../../form/source.js";
import { asDataset, filePicker } from "../../form/upload.js";
import { attachments, reading } from "./file.js";

/**
 * A menu of the `stored` Sources that hold the same as `holds`, and a way to upload another.
 * `onChosen` gets the Source, or null.
 */
function chooser(option, { holds, stored, current, onChosen }) {
  const alike = stored.filter(({ dataset }) => dataset.holds === holds);
  const offered = [
    current,
    ...alike.filter(({ dataset }) => dataset.id !== current?.dataset.id),
  ].filter(Boolean);
  const items = offered.map((each) =>
    h("option", { selected: each === current }, `${each.name} (${shapeOf(each.dataset)})`),
  );
  // A copy, so that its reading options belong to this choice alone.
  const copy = (source) => (source ? new Source(source.dataset, source.fileName) : null);
  const onchange = () => onChosen(copy(offered[menu.selectedIndex - 1]));
  const menu = h("select", { onchange }, h("option", {}, "None"), items);
  const picker = filePicker({
    label: holds === "gene_sets" ? "Upload gene sets" : "Upload another file",
    style: "link",
    multiple: holds === "matrix",
    prepare: asDataset(holds),
    onStored(dataset, name) {
      const source = new Source(dataset, name);
      if (!stored.some((each) => each.dataset.id === dataset.id)) stored.unshift(source);
      onChosen(copy(source));
    },
  });
  return picker.listenOn(labelled(option, menu, h("p", {}, picker.control), picker.status));
}

/** A chooser and a preview for each further file, and a chooser for the next. */
export function furtherData(settings, stored) {
  const { further, others, dataset } = settings;
  if (!further) return null;
  const { field, label, help, holds, most } = further;
  function slot(_, k) {
    const source = others[k];
    const menu = chooser(
      { name: field, label: k ? `File ${k + 2}` : label, help: !k && help },
      {
        holds,
        stored: stored.filter((each) => each.dataset.id !== dataset.id),
        current: source,
        onChosen: (chosen) =>
          settings.setFiles(field, others.toSpliced(k, 1, chosen).filter(Boolean)),
      },
    );
    const preview =
      source &&
      holds !== "gene_sets" &&
      h(
        "section.stack.inset",
        { "aria-label": source.name },
        h("h3", {}, source.name, " ", h("span.muted", {}, shapeOf(source.dataset))),
        reading(source),
        holds === "matrix" && attachments(source, fold),
      );
    return [menu, preview];
  }
  return Array.from({ length: Math.min(others.length + 1, most) }, slot);
}
