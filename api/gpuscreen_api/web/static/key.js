// The API key: kept for this tab, or on this computer if the user asks, and sent only as a header.

import { fill, h, openDialog } from "./dom.js";

const NAME = "gpuscreen-key";
const forgetButton = document.getElementById("forget-key");

export const currentKey = () => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

function keep(key, storage) {
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
  storage?.setItem(NAME, key);
  forgetButton.hidden = !key;
}

forgetButton.hidden = !currentKey();
forgetButton.addEventListener("click", () => {
  keep(null);
  location.reload();
});

// A link may carry a key, as #key=KEY. Browsers do not send that part, and it leaves the address.
let fromLink = null;

function takeFromLink() {
  const key = location.hash.match(/^#key=([!-~]+)$/)?.[1];
  if (!key) return;
  history.replaceState(null, "", "#/");
  // A link from someone else must not move a user to that person's key while their own works.
  if (currentKey()) fromLink = key;
  else keep(key, sessionStorage);
}

takeFromLink();
addEventListener("hashchange", takeFromLink);

let asking = null;

/** Resolve to whether a key other than `refused` is now at hand. Requests share one dialog. */
export async function replaceKey(refused) {
  if (fromLink) keep(fromLink, sessionStorage);
  fromLink = null;
  if (currentKey() !== refused) return true;
  asking ??= ask(refused).finally(() => {
    asking = null;
  });
  return asking;
}

function ask(refused) {
  const input = h("input", {
    id: "key",
    type: "password",
    value: refused,
    required: true,
    autofocus: true,
    autocomplete: "current-password",
    pattern: "\\s*[!-~]+\\s*",
    title: "Letters, digits and punctuation, with no spaces",
    "aria-invalid": String(Boolean(refused)),
    "aria-describedby": "key-error",
  });
  const remember = h("input", { type: "checkbox" });
  const form = h("form.stack", { method: "dialog" });
  fill(
    form,
    h("p", {}, "This service needs a key. Whoever runs it can give you one."),
    h(
      "div.field",
      {},
      h("label", { for: "key" }, "Key"),
      input,
      h("p.error", { id: "key-error" }, refused && "The service did not accept this key."),
    ),
    h("label.check", {}, remember, "Remember it on this computer"),
    h("div.row", {}, h("button.primary", { value: "given" }, "Continue")),
  );
  const dialog = openDialog("Enter your key", form);
  input.select();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      const given = dialog.returnValue === "given";
      keep(
        given && input.value.trim(),
        given ? (remember.checked ? localStorage : sessionStorage) : null,
      );
      resolve(given);
    });
  });
}
