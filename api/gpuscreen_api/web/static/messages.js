// The service words its errors and notes for programmers too. This finds the options in them, so
// that the page can name its own controls in their place.

import { LABELS, labelOf, settingText } from "./words.js";

// Quoted text comes from the user's files, and is never reworded.
const QUOTED = String.raw`(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)`;
// Not a part of a file's name, such as max_edges.tsv.
const NAME = String.raw`(?<![\w./-])(?<name>[a-zJ][a-z\d_]*)(?![\w/-]|\.\w)`;
const FLAG = String.raw`(?<flag> \(--[\w-]+\))`;
const VALUE = String.raw`=(?<value>${QUOTED}|\[[^\]]*\]|None|True|False|table|matrix|\d+(?:\.\d+)?\b)`;
const MENTION = new RegExp(`${QUOTED}|${NAME}${FLAG}?(?:${VALUE})?`, "g");
const SENTENCE = new RegExp(String.raw`(?:${QUOTED}|[^.]|\.(?!\s))+\.?\s*`, "g");
const FOR_PROGRAMS = /(?<!\S)(?:\/v1\/|\/docs|gs\.\w|curl |--[a-z]|edges_to\b)/;
const CALL_IN_BRACKETS = / \(gs\.[^()]*\)/g;
// In an error these are options. Elsewhere they may be a gene or a group, such as alpha cells.
const SYMBOLS = ["alpha", "df", "fdr", "mdr", "rho"];
const CONSTANTS = { None: null, True: true, False: false };

function parsed(literal) {
  if (Object.hasOwn(CONSTANTS, literal)) return CONSTANTS[literal];
  if (/^\d/.test(literal)) return Number(literal);
  return literal.match(new RegExp(QUOTED, "g"))?.map((text) => text.slice(1, -1)) ?? literal;
}

function isOption({ groups: { name, flag, value }, index, input }, isError) {
  if (!name) return false;
  if (flag) return true;
  const isBy = name === "by" && /\b(?:in|with|without) $/.test(input.slice(0, index));
  // Most names of options are plain words too, such as "where" and "top".
  const isBare = isError && (index === 0 || SYMBOLS.includes(name));
  return Object.hasOwn(LABELS, name) && (value || isBy || isBare || name.includes("_"));
}

function partsOfSentence(sentence, isError) {
  const mentions = [...sentence.matchAll(MENTION)].filter((each) => isOption(each, isError));
  const parts = [];
  let end = 0;
  for (const { 0: whole, index, groups } of mentions) {
    const { name, value } = groups;
    const words = value ? settingText(name, parsed(value)) : labelOf(name);
    parts.push(sentence.slice(end, index), { name, words });
    end = index + whole.length;
  }
  return [...parts, sentence.slice(end)];
}

/** Plain text, and `{name, words}` for each option. Advice that only a program can take is left out. */
export function partsOf(text, isError = true) {
  const isForPrograms = (sentence) =>
    FOR_PROGRAMS.test(sentence.replace(new RegExp(QUOTED, "g"), ""));
  return (text.replace(CALL_IN_BRACKETS, "").match(SENTENCE) ?? [])
    .filter((sentence, k) => k === 0 || !isForPrograms(sentence))
    .flatMap((sentence) => partsOfSentence(sentence, isError));
}
