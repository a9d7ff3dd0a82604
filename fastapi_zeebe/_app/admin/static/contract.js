// One entry of the catalogue, as a job type's row shows it when opened.

import { code, definitions, element, quiet } from "./dom.js";

const part = (title, ...content) => element("div", {}, element("h3", {}, title), ...content);

export function describe(entry) {
  const notes = [entry.kind === "task_listener" && ", a task listener", entry.defers && ", which may defer its jobs"];
  const errors = entry.errors.map((name) => element("li", {}, code(name)));
  const parts = [
    part("Reads", variables(entry.outline.input, entry.input, "Any variables")),
    part("Sets", variables(entry.outline.output, entry.output, "Not declared")),
    entry.headers.length > 0 && part("Task headers", fields(entry.outline.headers)),
    part("Declared BPMN errors", errors.length ? element("ul", { class: "fields" }, errors) : quiet("None declared")),
    part("Limits", limits(entry.limits)),
  ];
  return [
    element("p", { class: "description" }, entry.description),
    element("p", { class: "quiet" }, "Handled by ", code(entry.handler), notes),
    element("div", { class: "parts" }, parts),
  ];
}

function variables(outline, schema, unnamed) {
  const others = schema.additionalProperties && quiet(outline.length ? "and maybe others" : unnamed);
  if (!outline.length) return others || quiet("No variables");
  const source = element("pre", { tabindex: 0 }, JSON.stringify(schema, null, 2));
  return [fields(outline), others, element("details", {}, element("summary", {}, "JSON Schema"), source)];
}

function fields(outline) {
  return element("ul", { class: "fields" }, outline.map((field) => {
    const need = field.default !== null ? ` = ${field.default}` : field.required ? "" : ", optional";
    const type = element("span", { class: "quiet" }, ` ${field.type}${need}`);
    const inner = field.fields.length > 0 && fields(field.fields);
    return element("li", {}, code(field.name), type, field.description && quiet(field.description), inner);
  }));
}

function duration(seconds) {
  if (seconds >= 3600 && seconds % 3600 === 0) return `${seconds / 3600} h`;
  return seconds >= 60 && seconds % 60 === 0 ? `${seconds / 60} min` : `${seconds} s`;
}

function limits({ backoff, breaker, ...set }) {
  return definitions(Object.entries({
    Concurrency: String(set.concurrency),
    "Max runtime": duration(set.max_runtime),
    Lease: duration(set.lease),
    "Back-off": `${duration(backoff.initial)} ×${backoff.factor}, to ${duration(backoff.max)}`,
    "Rate limit": set.rate_limit && set.rate_limit + (set.rate_limit_per_tenant ? " per tenant" : ""),
    Breaker: breaker && `${breaker.failures} failures, ${duration(breaker.reset_after)}`,
    "Serialized by": set.serialize_by,
    Tenants: set.tenants.join(", "),
    Enabled: set.enabled !== true && (set.enabled ? "by a predicate" : "no"),
  }));
}
