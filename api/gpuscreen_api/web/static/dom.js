// Every element is made here. Strings become text nodes, so names from files are never markup.

import { partsOf } from "./messages.js";

/** `h("a.quiet", {href, onclick}, "text")`. Absent children and attributes are skipped. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Number.POSITIVE_INFINITY).filter(isPresent));
  return element;
}

const isPresent = (value) => value !== undefined && value !== null && value !== false;

let lastId = 0;
export const newId = () => `id-${++lastId}`;

export const button = (label, onclick, style = "plain") =>
  h(`button.${style}`, { type: "button", onclick }, label);

export const card = (title, ...children) => h("section.card", {}, h("h2", {}, title), children);

export const fold = (title, ...children) => h("details", {}, h("summary", {}, title), children);

export const heading = (title, subtitle, ...actions) =>
  h(
    "div.heading",
    {},
    h("div", {}, h("h1", {}, title), subtitle && h("p.muted", {}, subtitle)),
    h("div.row", {}, actions),
  );

/** Bring the control of an option into view, and say whether there is one. */
export function showControl(name, near = document.body) {
  const selector = `[data-control="${CSS.escape(name)}"]`;
  const holder = near.closest(`:has(${selector})`)?.querySelector(selector);
  if (!holder) return false;
  for (let fold = holder.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    fold.open = true;
  }
  holder.scrollIntoView({ block: "center" });
  const inputs =
    "[type=radio]:checked, :is(input, select, textarea, button):not([hidden], [type=radio])";
  holder.querySelector(inputs)?.focus({ preventScroll: true });
  return true;
}

/** On a job's page it leads to that job's form. Anywhere else the control is on the same page. */
function controlLink({ name, words }) {
  const job = location.hash.match(/^#\/jobs\/([\w-]+)/)?.[1];
  if (job) return h("a.control", { href: `#/datasets?like=${job}&focus=${name}` }, words);
  const onclick = (event) => {
    event.preventDefault();
    showControl(name, event.target);
  };
  return h("a.control", { href: location.hash || "#/", onclick }, words);
}

const withLinks = (parts) => parts.map((part) => (part.name ? controlLink(part) : part));

/** An error of the service, with links to the page's controls in place of options. */
export const message = (text) => withLinks(partsOf(text));

/** Likewise a headline, caption or note, which may name the user's genes and groups unquoted. */
export const remark = (text) => withLinks(partsOf(text, false));

export const noteList = (notes) =>
  h(
    "ul.notes",
    {},
    notes.map((note) => h("li", {}, remark(note))),
  );

/** Figures as tiles, from `[label, value, explanation]` entries. */
export const tiles = (entries) =>
  h(
    "dl.tiles",
    {},
    entries
      .filter(Boolean)
      .map(([label, value, about]) =>
        h("div", {}, h("dt", {}, label), h("dd", {}, value), about && h("dd.muted", {}, about)),
      ),
  );

/** A place for a message, which screen readers announce and which is hidden while empty. */
export const errorBox = () => h("p.error", { role: "alert" });

/** In place of content that could not be fetched. */
export const failure = (error) =>
  card(
    message(error.message),
    h(
      "div.row",
      {},
      button("Try again", () => location.reload()),
      h("a.quiet", { href: "#/" }, "Start a new screen"),
    ),
  );

/** Run `work`, and put its failure in `box`. */
export async function reporting(box, work) {
  fill(box);
  try {
    await work();
  } catch (error) {
    if (error.name !== "AbortError") fill(box, message(error.message));
  }
}

/** Run `work` unless `control` is already working. Disabling it would lose the keyboard's place. */
export async function whileBusy(control, work) {
  if (control.ariaDisabled === "true") return;
  control.ariaDisabled = control.ariaBusy = "true";
  try {
    await work();
  } finally {
    control.ariaDisabled = control.ariaBusy = null;
  }
}

/** A button that does slow work, and reports a failure in `box`. */
export function action(label, box, work, style) {
  const control = button(label, () => whileBusy(control, () => reporting(box, work)), style);
  return control;
}

/** Wrap `work(signal)` so that each call aborts the one before, whose answer is out of date. */
export function latest(work) {
  let controller;
  return (...rest) => {
    controller?.abort();
    controller = new AbortController();
    return work(controller.signal, ...rest);
  };
}

/** Gives a function that replaces a view's address, until the user goes to another. */
export function addressKeeper(signal) {
  let own = location.hash;
  return (address) => {
    // The address changes a moment before the view is told to end.
    if (signal.aborted || location.hash !== own) return;
    history.replaceState(null, "", address);
    own = location.hash;
  };
}

export function debounced(work, milliseconds = 200) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, milliseconds);
  };
}

/**
 * An element that follows `model`. `draw(key)` gives its `{elements, refresh}`, and is called again
 * when `keyOf()` changes; `refresh()` is called at every change. Folds and the keyboard's place stay.
 */
export function redrawn(model, keyOf, draw) {
  const holder = h("div.stack");
  let key;
  let drawn;
  const all = (selector) => [...holder.querySelectorAll(selector)];
  const identity = (element) => element.getAttribute("name") ?? element.textContent;
  function redraw() {
    const opened = all("details[open] > summary").map(identity);
    const focused = holder.contains(document.activeElement) && identity(document.activeElement);
    key = keyOf();
    drawn = draw(key);
    fill(holder, drawn.elements);
    for (const each of all("summary")) each.parentElement.open = opened.includes(identity(each));
    const same = all("[name], button").find((each) => identity(each) === focused);
    same?.focus({ preventScroll: true });
  }
  function update() {
    if (!drawn || keyOf() !== key) redraw();
    drawn.refresh?.();
  }
  model.addEventListener("change", update);
  update();
  return holder;
}

/** Show a modal dialog, which leaves the document when it closes. */
export function openDialog(title, content, style = "narrow") {
  const id = newId();
  const dialog = h(`dialog.${style}`, { "aria-labelledby": id, onclose: () => dialog.remove() });
  const close = button("Close", () => dialog.close(), "quiet");
  fill(dialog, h("div.heading", {}, h("h2", { id }, title), close), content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Buttons that show one panel each, from `[label, makePanel]` entries. A panel is made once. */
export function tabs(label, entries) {
  const panel = h("div", { role: "tabpanel", id: newId() });
  const made = [];
  const select = (chosen) => {
    buttons.forEach((each, k) => {
      each.ariaSelected = k === chosen;
      each.tabIndex = k === chosen ? 0 : -1;
    });
    made[chosen] ??= entries[chosen][1]();
    fill(panel, made[chosen]).setAttribute("aria-labelledby", buttons[chosen].id);
  };
  const onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowLeft: buttons.length - 1 }[event.key];
    if (!step) return;
    const next = buttons[(buttons.indexOf(event.target) + step) % buttons.length];
    next.focus();
    next.click();
  };
  const tab = { type: "button", role: "tab", "aria-controls": panel.id, onkeydown };
  const buttons = entries.map(([text], k) =>
    h("button", { ...tab, id: newId(), onclick: () => select(k) }, text),
  );
  select(0);
  return h("div", {}, h("div.tabs", { role: "tablist", "aria-label": label }, buttons), panel);
}
