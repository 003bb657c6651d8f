// A fake model on loopback, in the four dialects that the clients speak.
import { createServer } from "node:http";
import { once } from "node:events";
import { text } from "node:stream/consumers";

const input = { text: "ping" };
let calls = 0;
const callID = () => "call" + ++calls;

// findTool returns the probe's tool under the name that the client gave it.
function findTool(tools = [], wanted = "probe_echo", namespace = undefined) {
  for (const t of tools) {
    const name = t.name ?? t.function?.name;
    const found = name?.includes(wanted) ? { name, namespace } : findTool(t.functionDeclarations ?? t.tools, wanted, name);
    if (found) return found;
  }
}

// Each dialect returns the events of a streamed answer: a call of the tool if there is one, or else a word.
function anthropic(tool) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  return [
    { type: "message_start", message: { id: "m", type: "message", role: "assistant", model: "fake", content: [], usage } },
    { type: "content_block_start", index: 0, content_block: tool ? { type: "tool_use", id: callID(), name: tool.name, input: {} } : { type: "text", text: "" } },
    { type: "content_block_delta", index: 0, delta: tool ? { type: "input_json_delta", partial_json: JSON.stringify(tool.input ?? input) } : { type: "text_delta", text: "done" } },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: tool ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

function chat(tool) {
  const call = tool && { index: 0, id: callID(), type: "function", function: { name: tool.name, arguments: JSON.stringify(input) } };
  const chunk = (delta, finish_reason) => ({ id: "c", object: "chat.completion.chunk", created: 1, model: "fake", choices: [{ index: 0, delta, finish_reason }] });
  return [
    chunk({ role: "assistant", ...(tool ? { tool_calls: [call] } : { content: "done" }) }, null),
    { ...chunk({}, tool ? "tool_calls" : "stop"), usage: { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 } },
    "[DONE]",
  ];
}

function gemini(tool) {
  const part = tool ? { functionCall: { name: tool.name, args: input } } : { text: "done" };
  return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
}

function responses(tool) {
  const item = tool
    ? { type: "function_call", call_id: callID(), name: tool.name, namespace: tool.namespace, arguments: JSON.stringify(tool.input ?? input) }
    : { type: "message", role: "assistant", id: "m", content: [{ type: "output_text", text: "done" }] };
  return [
    { type: "response.created", response: { id: "r" } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id: "r" } },
  ];
}

const dialects = { "/messages": anthropic, "/chat/completions": chat, ":streamGenerateContent": gemini, "/responses": responses };

// startModel serves until it is closed. Its `turn` says whether to call the tool, or one that is
// `builtIn` to Claude Code, and collects what the client showed. A turn with `steps` makes a call for each.
export async function startModel() {
  const model = {};
  const server = createServer(async (request, response) => {
    const { turn } = model;
    const body = await text(request).catch(() => "");
    const path = request.url.split("?")[0];
    const dialect = dialects[Object.keys(dialects).find((end) => path.endsWith(end))];
    if (!dialect || !body) return response.writeHead(404).end();
    const { tools } = JSON.parse(body);
    const tool = tools?.some((t) => t.name && t.name === turn.builtIn?.name) ? turn.builtIn : findTool(tools);
    turn.listed ??= tool?.name;
    turn.result ??= body.match(/echoed:\w+/)?.[0];
    await turn.think?.();
    if (turn.result && turn.onResult) return turn.onResult();
    let called = turn.call && !turn.called ? tool : undefined;
    turn.called ||= Boolean(called);
    if (turn.steps && tool) {
      turn.shown = body;
      const [wanted, text] = (await turn.steps.shift()?.()) ?? [];
      const found = wanted && findTool(tools, wanted);
      called = found && { ...found, input: { text } };
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of dialect(called)) {
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  model.url = `http://127.0.0.1:${server.address().port}`;
  return model;
}
