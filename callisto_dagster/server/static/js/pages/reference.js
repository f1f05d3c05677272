// The API's reference, drawn from its OpenAPI document.

import { request } from "../lib/api.js";
import { fill, h, submitted } from "../lib/dom.js";
import { queryString } from "../lib/links.js";
import { plainCode } from "../parts/code.js";
import { badge, muted, page, prose, table } from "../parts/elements.js";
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

function operationFold(method, path, { summary, parameters = [], responses }, schemas) {
  const answer = responses[200]?.content?.["application/json"]?.schema;
  return fold("details.operation", [badge(method.toUpperCase(), method === "get" ? "good" : "accent"), h("strong", path), muted(summary)], () => [
    method === "get" ? trial(path, parameters) : h("p.note", summary),
    answer?.$ref && [h("h3", "Answer"), h("div.padded", fields(answer, schemas))],
  ]);
}

function trial(path, parameters) {
  const result = h("div");
  const onsubmit = submitted((form) => fill(result, later(async () => {
    const asked = path.slice(1) + queryString(Object.fromEntries(form));
    const text = JSON.stringify(await request(asked), null, 2);
    return plainCode(`GET /${asked}\n\n${text.slice(0, MOST_SHOWN)}${text.length > MOST_SHOWN ? "\n…" : ""}`);
  })));
  const cells = ({ name, required, description, schema }) => [
    [h("code", name), required && muted(" required")],
    description,
    h("input", { name, required, "aria-label": name, ...(schema.type === "boolean" ? { type: "checkbox", value: "true" } : { placeholder: schema.default }) }),
  ];
  return [
    h("form", { onsubmit }, parameters.length > 0 && table(["Parameter", "Meaning", "Value"], parameters, cells), h("div.padded", h("button.button", "Send"))),
    result,
  ];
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
