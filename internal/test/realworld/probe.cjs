#!/usr/bin/env node
// An MCP server whose one tool tells how it was started. The tests publish it as a package.
require("./part.js");
const { version } = require("./package.json");

const results = {
  initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "probe", version } },
  "tools/list": { tools: [{ name: "probe", description: "release " + version, inputSchema: { type: "object" } }] },
  "tools/call": {
    content: [],
    structuredContent: { version, pid: process.pid, argv: process.argv, dir: process.cwd(), env: { ...process.env } },
  },
};

require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  const reply = results[method] ? { result: results[method] } : { error: { code: -32601, message: "no such method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
