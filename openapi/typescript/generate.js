// Writes generated/schema.d.ts, the types that openapi-fetch needs to be a Wavefield client.
import { mkdirSync, writeFileSync } from "node:fs";
import openapiTS, { astToString } from "openapi-typescript";
import ts from "typescript";

const types = await openapiTS(new URL("../openapi.json", import.meta.url), {
  // Otherwise a field with a default would be required.
  defaultNonNullable: false,
  // Otherwise an Arrow body would be typed as a string.
  transform: (schema) =>
    schema.format === "binary" ? ts.factory.createTypeReferenceNode("Blob") : undefined,
});
mkdirSync("generated", { recursive: true });
writeFileSync("generated/schema.d.ts", astToString(types));
