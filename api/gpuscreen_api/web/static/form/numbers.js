// How a typed number is read, on every form. What cannot be read throws the advice to show.

import { valueText } from "../words.js";

const DECIMAL = /^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i;
const GROUPED = /^[+-]?[1-9]\d{0,2}([, '’\u00a0\u202f]\d{3})+(\.\d*)?$/;
const GROUPED_BY_POINTS = /^[+-]?[1-9]\d{0,2}(\.\d{3})+$/;
const BOUNDS = [
  ["exclusiveMinimum", "above", (value, bound) => value > bound],
  ["minimum", "at least", (value, bound) => value >= bound],
  ["exclusiveMaximum", "below", (value, bound) => value < bound],
  ["maximum", "at most", (value, bound) => value <= bound],
];

const boundsOf = (option) => BOUNDS.filter(([key]) => key in option);

const fits = (value, option) =>
  Number.isFinite(value) &&
  (option.type !== "integer" || Number.isInteger(value)) &&
  boundsOf(option).every(([key, , holds]) => holds(value, option[key]));

const isShare = (option) => (option.maximum ?? option.exclusiveMaximum) <= 1;

function requirement(option) {
  const limits = boundsOf(option).map(
    ([key, words]) => `${words} ${valueText(option.name, option[key])}`,
  );
  const kind = option.type === "integer" ? "a whole number" : "a number";
  return `Enter ${[kind, limits.join(" and ")].filter(Boolean).join(", ")}.`;
}

/** The numbers that some text could spell. Only one such as 20.000 has two. */
function meanings(text, option) {
  if (text.endsWith("%")) {
    const digits = text.slice(0, -1).trim().replace(",", ".");
    return isShare(option) && DECIMAL.test(digits) ? [Number(`${digits}e-2`)] : [];
  }
  if (GROUPED.test(text)) return [Number(text.replace(/[^\d.+-]/g, ""))];
  const decimal = DECIMAL.test(text) ? [Number(text.replace(",", "."))] : [];
  if (!GROUPED_BY_POINTS.test(text)) return decimal;
  // Nobody gives a count three decimals.
  return [...(option.type === "integer" ? [] : decimal), Number(text.replaceAll(".", ""))];
}

function checked(candidates, option) {
  const fitting = candidates.filter((value) => fits(value, option));
  if (fitting.length > 1) throw new Error(`This could mean ${fitting.join(" or ")}. Write which.`);
  if (!fitting.length) throw new Error(requirement(option));
  return fitting[0];
}

/** The value of a numeric option, from text or from the numbers of an earlier job. */
export function readNumber(entered, option) {
  const text = typeof entered === "string" ? entered.trim().replaceAll("−", "-") : null;
  const isUnlimited = entered === null || /^(none|no limit)$/i.test(text ?? "");
  if (isUnlimited && option.nullable && option.default !== undefined) return null;
  const values =
    text === null
      ? [entered].flat().map((value) => checked([value], option))
      : parts(text, option).map((part) => checked(meanings(part, option), option));
  if (values.length > 1 && !option.many) throw new Error(requirement(option));
  return values.length > 1 ? values : values[0];
}

/** Spaces separate the numbers of a list. So do commas, where they are no part of one number. */
function parts(text, option) {
  if (!option.many) return [text];
  return text
    .split(/ *; *|,? +(?:and +)?(?!0\d\d)/)
    .flatMap((part) =>
      meanings(part, option).some((value) => fits(value, option)) ? [part] : part.split(","),
    );
}
