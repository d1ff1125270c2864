// Writes generated/schema.d.ts, the types that openapi-fetch needs to be a Wavefield client.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import openapiTS, { astToString } from "openapi-typescript";
import ts from "typescript";

const document = JSON.parse(readFileSync("../openapi.json", "utf8"));
// Type a reply that may be JSON as JSON alone. The routes that end in .arrow give Arrow.
for (const operation of Object.values(document.paths).flatMap(Object.values)) {
  const json = operation.responses[200]?.content["application/json"];
  if (json) operation.responses[200].content = { "application/json": json };
}

const types = await openapiTS(document, {
  // Otherwise a field with a default would be required.
  defaultNonNullable: false,
  // Otherwise an Arrow body would be typed as a string.
  transform: (schema) =>
    schema.format === "binary" ? ts.factory.createTypeReferenceNode("Blob") : undefined,
});
mkdirSync("generated", { recursive: true });
writeFileSync("generated/schema.d.ts", astToString(types));
