// What the service says of itself in openapi.json: its calls, their options, and tables' columns.

import { get } from "./api.js";

let description;

export async function loadSchema() {
  description ??= await get("openapi.json");
}

/** The calls that run as jobs, each as `{name, group, inputs, summary, path}`. */
export const jobCalls = () =>
  Object.entries(description.paths)
    .filter(([, { post }]) => post?.["x-call"])
    .map(([path, { post }]) => ({ ...post["x-call"], summary: post.summary, path: path.slice(1) }));

export const callOf = (kind) => jobCalls().find(({ name }) => name === kind);

/** A job's inputs, as its matrices or tables and the others, such as gene sets. */
export function inputsOf({ kind, request: { inputs } }) {
  const isKeyword = ({ field }) => callOf(kind).keyword_inputs.some(({ name }) => name === field);
  return { data: inputs.filter((each) => !isKeyword(each)), keywords: inputs.filter(isKeyword) };
}

export const hasRoute = (path) => `/${path}` in description.paths;

function resolve(schema) {
  if (!schema.$ref) return schema;
  const { $ref, ...rest } = schema;
  return { ...description.components.schemas[$ref.split("/").pop()], ...rest };
}

const alternatives = (schema) => (schema.anyOf ?? [schema]).map(resolve);

/** One value's type and bounds, with `many` if a list of them is taken too. */
function option(name, schema, required, about) {
  const members = alternatives(schema);
  const list = members.find((member) => member.type === "array");
  const one = members[0] === list ? resolve(list.items) : members[0];
  const help = about ?? schema.description;
  const nullable = members.some(({ type }) => type === "null");
  const usual = schema.default ?? undefined;
  return { ...one, name, help, required, nullable, default: usual, many: Boolean(list) };
}

const isScalar = ({ type }) => ["string", "number", "integer", "boolean"].includes(type);

/** The options of a route by name: its query parameters, and the plain fields of its JSON body. */
export function optionsOf(method, path) {
  const route = description.paths[`/${path}`][method];
  const body = resolve(route.requestBody?.content["application/json"]?.schema ?? {});
  const options = [
    ...(route.parameters ?? [])
      .filter((each) => each.in === "query")
      .map((each) => option(each.name, each.schema, each.required, each.description)),
    ...Object.entries(body.properties ?? {}).map(([name, schema]) =>
      option(name, schema, body.required?.includes(name)),
    ),
  ];
  return Object.fromEntries(options.filter(isScalar).map((each) => [each.name, each]));
}

/** What each column means, in a table of the result of a kind of job. */
export function columnHelp(kind, table) {
  const { path } = callOf(kind);
  const answer = description.paths[`/${path}`].post.responses[200].content["application/json"];
  const field = resolve(answer.schema).properties[table] ?? {};
  const row = resolve(alternatives(field)[0].items ?? {});
  return Object.fromEntries(
    Object.entries(row.properties ?? {}).map(([name, column]) => [name, column.description]),
  );
}
