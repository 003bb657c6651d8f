// A stdio MCP server with one tool, and a helper that it never ends. It notes each start in a file.
import { spawn } from "node:child_process";
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

appendFileSync(process.argv[2] + "/starts", "started\n");
spawn("sleep", ["600"], { argv0: "probe-helper", stdio: "ignore" }).unref();

const tool = {
  name: "probe_echo",
  description: "Repeats a text.",
  inputSchema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
};
const methods = {
  initialize: (p) => ({ protocolVersion: p.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "probe", version: "1" } }),
  ping: () => ({}),
  "tools/list": () => ({ tools: [tool] }),
  "tools/call": (p) => ({ content: [{ type: "text", text: "echoed:" + p.arguments.text }] }),
};
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined || !method) continue;
  const reply = methods[method] ? { result: methods[method](params) } : { error: { code: -32601, message: "method not found" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
}
