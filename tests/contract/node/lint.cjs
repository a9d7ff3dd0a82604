// Prints what Camunda's linter has against each model, for the platform and version that the model names.
// Run it from the folder with the packages.
const { readFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");
const installed = require("node:module").createRequire(`${process.cwd()}/`);

const { Linter } = installed("bpmnlint");
const NodeResolver = installed("bpmnlint/lib/resolver/node-resolver");
const modeler = installed("modeler-moddle/resources/modeler.json");

async function lint(file) {
  const { BpmnModdle } = await import(pathToFileURL(installed.resolve("bpmn-moddle")));
  const xml = readFileSync(file, "utf8");
  const isCloud = xml.includes("http://camunda.org/schema/zeebe/1.0");
  const vendor = isCloud
    ? { zeebe: installed("zeebe-bpmn-moddle/resources/zeebe.json") }
    : { camunda: installed("camunda-bpmn-moddle/resources/camunda.json") };
  const { rootElement, warnings } = await new BpmnModdle({ modeler, ...vendor }).fromXML(xml);
  const version = rootElement.get("modeler:executionPlatformVersion").split(".").slice(0, 2).join("-");
  const rules = `plugin:camunda-compat/camunda-${isCloud ? "cloud" : "platform"}-${version}`;
  const linter = new Linter({ config: { extends: ["bpmnlint:recommended", rules] }, resolver: new NodeResolver() });
  const reports = Object.entries(await linter.lint(rootElement));
  return [
    ...warnings.map((warning) => `${file}: ${warning.message}`),
    ...reports.flatMap(([rule, found]) => found.map((each) => `${file}: ${each.id}: ${each.message} [${rule}]`)),
  ];
}

Promise.all(process.argv.slice(2).map(lint)).then((found) => console.log(JSON.stringify(found.flat())));
