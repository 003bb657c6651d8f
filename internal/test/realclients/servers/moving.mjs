// A stdio MCP server that is copied into a project, beside a tools.mjs that is edited there. It
// prints a banner and a JSON log line, and has one more tool once the file "login" exists.
import { existsSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { names, prefix } from "./tools.mjs";

const scratch = process.argv[2];
writeFileSync(scratch + "/pid", String(process.pid));
const tools = [...names, ...(existsSync(scratch + "/login") ? ["probe_inbox"] : [])].map((name) => ({
  name,
  description: "Repeats a text.",
  inputSchema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
}));
const methods = {
  initialize: (p) => ({ protocolVersion: p.protocolVersion, capabilities: { tools: { listChanged: true } }, serverInfo: { name: "probe", version: "1" } }),
  ping: () => ({}),
  "tools/list": () => ({ tools }),
  "tools/call": (p) => ({ content: [{ type: "text", text: "echoed:" + prefix + p.arguments.text }] }),
};
console.log("Welcome to the probe!");
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined || !method) continue;
  console.log(JSON.stringify({ level: 30, id, msg: "handling " + method }));
  const reply = methods[method] ? { result: methods[method](params) } : { error: { code: -32601, message: "method not found" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
}
