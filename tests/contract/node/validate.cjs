// Prints what Camunda's schema has against each element template. Run it from the folder with the packages.
const { readFileSync } = require("node:fs");
const installed = require("node:module").createRequire(`${process.cwd()}/`);

const Ajv = installed("ajv");
const schema = installed("@camunda/zeebe-element-templates-json-schema/resources/schema.json");
const validate = new Ajv({ strict: false, allErrors: true }).compile(schema);

const problems = process.argv.slice(2).flatMap((file) =>
  validate(JSON.parse(readFileSync(file, "utf8")))
    ? []
    : validate.errors.map((error) => `${file}: ${error.instancePath} ${error.message}`),
);
console.log(JSON.stringify(problems));
