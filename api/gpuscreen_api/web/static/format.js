// Numbers and dates as text. The point is always the decimal mark, as in the service's sentences.

const LOCALE = "en-US";

export const count = (value) => value.toLocaleString(LOCALE, { maximumFractionDigits: 0 });

export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function number(value, digits = 3) {
  const size = Math.abs(value);
  if (Number.isInteger(value) || size >= 10 ** digits) return count(value);
  if (size < 1e-3) return value.toExponential(digits - 2);
  // Thresholds crowd against 1, and 0.9997 must not read as 1.00.
  const nines = size > 0.999 && size < 1 ? Math.min(Math.ceil(-Math.log10(1 - size)) + 1, 15) : 0;
  return value.toPrecision(Math.max(digits, nines));
}

export function percent(share) {
  if (share > 0.999 && share < 1) return "> 99.9%";
  if (share < 0.001 && share > 0) return "< 0.1%";
  return share.toLocaleString(LOCALE, { style: "percent", maximumSignificantDigits: 3 });
}

/** A p-value from its base-10 log, which stays right where the value itself is 0. */
export function fromLog10(log) {
  if (log > -300) return number(10 ** log);
  const exponent = Math.floor(log);
  return `${(10 ** (log - exponent)).toFixed(1)}e${exponent}`;
}

/** Any value of a result. */
export function text(value) {
  if (value === null || value === undefined) return "–";
  if (Array.isArray(value)) return value.map(text).join(", ");
  if (typeof value === "boolean") return value ? "yes" : "no";
  return typeof value === "number" ? number(value) : value;
}

/** A time such as "2 min 5 s". `roughly` leaves out what an estimate cannot know. */
export function duration(seconds, { roughly = false } = {}) {
  const whole = roughly && seconds > 90 ? 60 * Math.round(seconds / 60) : Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const parts = [hours && `${count(hours)} h`, minutes && `${minutes} min`];
  if (!hours && (whole % 60 || !minutes)) parts.push(`${whole % 60} s`);
  return parts.filter(Boolean).join(" ");
}

export const date = (stamp) =>
  new Date(stamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export const sentenceCase = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
