// A job that has not ended: its place in the queue, or its progress and time.

import { post } from "../../api.js";
import { action, errorBox, fill, h } from "../../dom.js";
import { duration, plural } from "../../format.js";
import { follow } from "../../jobs.js";

function details({ queue_place: place, progress, seconds_running, seconds_left }, since) {
  if (place === 1) return "It is next in the queue.";
  if (place)
    return `It is number ${place} in the queue, behind ${plural(place - 1, "waiting job")}.`;
  return [
    progress ? `${Math.floor(100 * progress)}% done` : "Preparing the data",
    `${duration(seconds_running + since)} so far`,
    seconds_left > since && `about ${duration(seconds_left - since, { roughly: true })} left`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/** Gives `{element, over}`. `over` resolves to the job when it has ended. */
export function progressOf(job, signal) {
  const [stage, times] = [h("h2", { "aria-live": "polite" }), h("p.muted", { role: "timer" })];
  const [bar, error] = [h("progress", { "aria-label": "Progress" }), errorBox()];
  let [state, heard] = [];
  // The service's seconds are carried on from when they came, so the two clocks need not agree.
  const tick = () => fill(times, details(state, (Date.now() - heard) / 1000));
  function onChange(changed) {
    if (changed.status !== state?.status)
      fill(stage, changed.status === "queued" ? "Waiting for its turn" : "Screening");
    [state, heard] = [changed, Date.now()];
    if (state.progress) bar.value = state.progress;
    else bar.removeAttribute("value");
    tick();
  }
  onChange(job);
  const timer = setInterval(tick, 1000);
  const element = h(
    "section.card",
    {},
    h("div.heading", {}, stage, times),
    bar,
    error,
    h(
      "div.heading",
      {},
      h(
        "p.muted",
        {},
        "You can close this tab. The result will be at this address, and in History.",
      ),
      action("Cancel", error, () => post(`v1/jobs/${job.id}/cancel`)),
    ),
  );
  return { element, over: follow(job.id, onChange, signal).finally(() => clearInterval(timer)) };
}
