// Upload, fit, wait and predict with the generated types, by JSON and by Arrow.
import { tableFromArrays, tableFromIPC, tableToIPC } from "apache-arrow";
import createClient from "openapi-fetch";
import type { components, paths } from "./generated/schema.js";

const api = createClient<paths>({ baseUrl: process.env.WAVEFIELD_URL });

function checked<Data>(reply: { data?: Data; error?: components["schemas"]["Problem"] }): Data {
  if (reply.data === undefined) throw new Error(reply.error?.detail);
  return reply.data;
}

function asArrow(columns: Record<string, number[]>) {
  return {
    body: new Blob([tableToIPC(tableFromArrays(columns), "stream").slice()]),
    bodySerializer: (body: unknown) => body,
    headers: { "Content-Type": "application/vnd.apache.arrow.stream" },
  };
}

async function fit(table: string, graph: string) {
  const body = { table, graph, response: "y", covariates: ["x"] };
  let job = checked(await api.POST("/v1/fits", { body }));
  while (job.state === "queued" || job.state === "running") {
    const params = { path: { id: job.id }, header: { Prefer: "wait=30" } };
    job = checked(await api.GET("/v1/jobs/{id}", { params }));
  }
  if (job.result === null) throw new Error(job.error?.detail ?? job.state);
  return { path: { id: job.result.id }, query: { diagnostics: true } };
}

const id = Array.from({ length: 100 }, (_, node) => node);
const x = id.map((node) => ((node * 37) % 100) / 100);
const nodes = { id, x, y: x.map((value, node) => 2 * value + 0.1 * Math.sin(node)) };
const edges = { source: id.slice(0, -1), target: id.slice(1) };
const places = { x: [0.25, 0.75] };

async function byJson() {
  const table = checked(await api.POST("/v1/tables", { body: { columns: nodes } }));
  const graph = checked(await api.POST("/v1/graphs", { body: { columns: edges } }));
  const params = await fit(table.id, graph.id);
  const body = { columns: places };
  const reply = checked(await api.POST("/v1/models/{id}/predict", { params, body }));
  return reply.columns.prediction;
}

async function byArrow() {
  const table = checked(await api.POST("/v1/tables", asArrow(nodes)));
  const graph = checked(await api.POST("/v1/graphs", asArrow(edges)));
  const params = await fit(table.id, graph.id);
  const request = { params, parseAs: "arrayBuffer" as const, ...asArrow(places) };
  const reply = checked(await api.POST("/v1/models/{id}/predict.arrow", request));
  return [...tableFromIPC(reply).getChild("prediction")!];
}

console.log(JSON.stringify({ json: await byJson(), arrow: await byArrow() }));
