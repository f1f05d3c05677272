// The API's reference, drawn from its OpenAPI document.

import { request } from "../lib/api.js";
import { fill, h, submitted } from "../lib/dom.js";
import { queryString } from "../lib/links.js";
import { copyableCode, plainCode } from "../parts/code.js";
import { badge, muted, page, prose } from "../parts/elements.js";
import { table } from "../parts/list.js";
import { later } from "../parts/states.js";

const MOST_SHOWN = 100_000;

export async function referencePage() {
  const { paths, components } = await request("openapi.json");
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => operationFold(method, path, operation, components.schemas)));
  return page("API",
    [prose("Send the read token, if one is set, as `Authorization: Bearer <token>`. The OpenAPI document is "), h("a", { href: "openapi.json" }, "openapi.json"), "."],
    h("div.card", operations));
}

/** Its body is drawn when it is first opened, since schemas can refer to themselves. */
function fold(selector, summary, body) {
  const ontoggle = ({ target }) => target.childElementCount === 1 && target.append(h("div", body()));
  return h(selector, { ontoggle }, h("summary", summary));
}

function operationFold(method, path, operation, schemas) {
  const { summary, description, responses } = operation;
  const answer = responses[200]?.content?.["application/json"]?.schema;
  return fold("details.operation", [badge(method.toUpperCase(), method === "get" ? "good" : "accent"), h("strong", path), muted(summary)], () => [
    description && h("p.note", prose(description)),
    method === "get" ? tryGet(path, operation) : tryPost(path, operation),
    answer?.$ref && [h("h3", "Answer"), h("div.padded", fields(answer, schemas))],
  ]);
}

/** `asked(form)` gives the request's path and its body, if it has one. */
function trial(inputs, asked) {
  const result = h("div");
  const onsubmit = submitted((form) => fill(result, later(async () => {
    const [path, body] = asked(form);
    const text = JSON.stringify(await request(path.slice(1), body), null, 2);
    return plainCode(`${body ? "POST" : "GET"} ${path}\n\n${text.slice(0, MOST_SHOWN)}${text.length > MOST_SHOWN ? "\n…" : ""}`);
  })));
  return [h("form", { onsubmit }, inputs, h("div.padded", h("button.button", "Send"))), result];
}

function tryGet(path, { parameters = [] }) {
  const input = ({ name, required, schema }) =>
    h("input", { name, required, "aria-label": name, ...(schema.type === "boolean" ? { type: "checkbox", value: "true" } : { placeholder: schema.default }) });
  const columns = [
    { label: "Parameter", long: true, cell: ({ name, required }) => [h("code", name), required && muted(" required")] },
    { label: "Meaning", long: true, cell: ({ description }) => prose(description ?? "") },
    { label: "Value", long: true, cell: input },
  ];
  return trial(parameters.length > 0 && table(parameters, columns), (form) => [path + queryString(Object.fromEntries(form))]);
}

/** A route that receives events gets a command and no form, so that trying it stores nothing by accident. */
function tryPost(path, { requestBody, tags }) {
  const example = requestBody?.content["application/json"].example;
  if (!example) return null;
  const body = JSON.stringify(example, null, 2);
  if (tags?.includes("receiving")) {
    const headers = `-H "Authorization: Bearer $CALLISTO_WRITE_TOKEN" -H 'Content-Type: application/json'`;
    return copyableCode(`curl ${new URL(path.slice(1), location.href)} \\\n  ${headers} \\\n  -d '${body}'`);
  }
  return trial(h("textarea", { name: "body", required: true, rows: 4, spellcheck: "false", "aria-label": "Body" }, body), (form) => [path, form.get("body")]);
}

const nameOf = (schema) => schema.$ref.split("/").at(-1);
const inner = (schema) => schema.anyOf ?? (schema.items ? [schema.items] : []);
const record = (schema) => (schema.$ref ? schema : inner(schema).map(record).find(Boolean));

function typeOf(schema) {
  if (schema.$ref) return nameOf(schema);
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  return schema.items ? `[${typeOf(schema.items)}]` : inner(schema).map(typeOf).join(" | ") || schema.type;
}

function fields(reference, schemas) {
  const { description, properties = {} } = schemas[nameOf(reference)];
  return h("div.schema", description && h("p.muted", prose(description)), Object.entries(properties).map(([name, schema]) => {
    const line = [h("code", name), " ", muted(typeOf(schema))];
    return record(schema) ? fold("details", line, () => fields(record(schema), schemas)) : h("p.leaf", line);
  }));
}
