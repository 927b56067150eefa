// Waiting out a dropped connection or a restart of the service, under a banner that says so.

import { h } from "./dom.js";

const FIRST_WAIT_MILLISECONDS = 500;
const LONGEST_WAIT_MILLISECONDS = 4000;

const banner = h("p.offline", { role: "status" });
document.body.append(banner);

export function connected() {
  banner.textContent = "";
}

/** Whether the request got no answer, or only a proxy's word that there is none. */
const isSilence = ({ status, code }) => status === 0 || (status >= 502 && status <= 504 && !code);

/** Run `work` until the service answers it. It must be safe to repeat. */
export async function persisting(work, signal) {
  for (let wait = FIRST_WAIT_MILLISECONDS; ; wait = Math.min(2 * wait, LONGEST_WAIT_MILLISECONDS)) {
    try {
      return await work();
    } catch (error) {
      if (!isSilence(error)) throw error;
    }
    banner.textContent ||= "Lost touch with the service. Trying again; your jobs are safe.";
    await new Promise((resolve) => setTimeout(resolve, wait));
    signal?.throwIfAborted();
  }
}
