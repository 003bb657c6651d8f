// An MCP client on the official TypeScript SDK, driven by the Go tests.
//
// Its argument is a server entry as JSON. It connects, then calls a tool for each
// line {"name", "arguments"} of stdin, and closes at the end of stdin. The
// connection and each call are answered by one line on stdout.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const say = (answer) => console.log(JSON.stringify(answer));

const transport = new StdioClientTransport(JSON.parse(process.argv[2]));
const client = new Client({ name: "realworld", version: "1.0.0" });
await client.connect(transport);
say({ pid: transport.pid });

for await (const line of createInterface({ input: process.stdin })) {
  try {
    const onprogress = (progress) => progress.progress === 1 && say({ text: "under way" });
    const result = await client.callTool(JSON.parse(line), undefined, { onprogress });
    say({ [result.isError ? "error" : "text"]: result.content[0].text });
  } catch (error) {
    say({ error: error.message });
  }
}

await client.close();
// A leaked server holds the pipes open, which would keep this process alive too.
process.exit(0);
