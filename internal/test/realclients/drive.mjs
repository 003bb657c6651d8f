// Drives one real client against a server that is bare, wrapped and lazy. Run it through .ci/clients:
//   node drive.mjs CLIENT TOOLS
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { networkInterfaces } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { clients } from "./clients.mjs";
import { startModel } from "./model.mjs";

assert(process.ppid === 1 && Object.keys(networkInterfaces()).join() === "lo", "this needs private PID and network namespaces");
const [name, tools] = process.argv.slice(2);
const scratch = fs.mkdtempSync(join(tools, `run-${name}-`));
const [home, project, state] = ["home", "project", "state"].map((dir) => join(scratch, dir));
const mcplc = join(tools, "mcplc");
const model = await startModel();
fs.mkdirSync(project);

const bare = { command: process.execPath, args: [join(import.meta.dirname, "servers/server.mjs"), scratch] };
const wrap = (...flags) => ({ command: mcplc, args: ["run", "--dir", state, "--name", "probe", ...flags, "--", bare.command, ...bare.args] });
const ask = (...args) => execFileSync(mcplc, ["--dir", state, ...args], { encoding: "utf8" });
const log = () => ask("log", "--json").split("\n").filter(Boolean).map((line) => JSON.parse(line));
const read = (file) => { try { return fs.readFileSync(file, "utf8"); } catch { return ""; } };

// survivors are the processes of the server and of mcplc. The namespace holds nobody else's.
function survivors() {
  const ours = (words) => [mcplc, "mcplc-keeper", "probe-helper"].includes(words[0]) || words[1] === bare.args[0];
  return fs.readdirSync("/proc").filter((pid) => /^\d+$/.test(pid) && ours(read(`/proc/${pid}/cmdline`).split("\0")));
}

// session runs the client once. It lists the tools, calls one and quits, or is killed after the call.
async function session(server, act) {
  const { files, env, args } = clients[name](server, model.url, project);
  for (const [file, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(home, file)), { recursive: true });
    fs.writeFileSync(join(home, file), typeof content === "string" ? content : JSON.stringify(content));
  }
  fs.writeFileSync(join(scratch, "starts"), "");
  const output = fs.openSync(join(scratch, "output"), "a");
  const client = spawn(join(tools, "node_modules/.bin", name), args, {
    cwd: project, detached: true, stdio: ["ignore", output, output],
    env: { HOME: home, PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, ...env },
  });
  const kill = () => process.kill(-client.pid, "SIGKILL");
  const turn = (model.turn = { call: act !== "list", onResult: act === "kill" && kill });
  const limit = setTimeout(kill, 180_000);
  const [code, signal] = await once(client, "exit");
  clearTimeout(limit);
  for (let waited = 0; server !== bare && survivors().length > 0 && waited < 30_000; waited += 100) await sleep(100);
  const left = survivors();
  for (const pid of left) try { process.kill(pid, "SIGKILL"); } catch { /* it has ended meanwhile */ }
  return { seen: { listed: turn.listed, result: turn.result, status: signal ?? code }, left: left.length, started: read(join(scratch, "starts")) !== "" };
}

async function check(mode, server, act, want) {
  const got = await session(server, act);
  console.log(name, mode, act, JSON.stringify(got));
  if (server === bare) {
    assert.equal(got.seen.result, "echoed:ping", `the bare server does not work; see ${scratch}`);
    return got.seen;
  }
  assert.deepEqual(got.seen, want);
  assert.equal(got.left, 0, "survivors");
  return got;
}

const quit = await check("bare", bare, "call");
const killed = await check("bare", bare, "kill");
const listed = { ...quit, result: undefined };
await check("wrapped", wrap(), "call", quit);
await check("lazy", wrap("--lazy"), "list", listed);
const again = await check("lazy", wrap("--lazy"), "list", listed);
assert(!again.started, "a lazy server started again: " + log().findLast((e) => e.kind === "spawn_requested").reason);
await check("lazy", wrap("--lazy"), "call", quit);
await check("wrapped", wrap(), "kill", killed);
await check("lazy", wrap("--lazy"), "kill", killed);

const events = log();
const unasked = (exit) => exit.actor === "owner" && !events.some((e) => e.kind === "stop_requested" && e.instance === exit.instance);
const trouble = (e) => ["cooldown_started", "spawn_failed", "reap_failed"].includes(e.kind) || (e.kind === "exited" && unasked(e));
assert.deepEqual(events.filter(trouble), [], "false trouble");
assert.doesNotMatch(read(join(scratch, "output")), /^mcplc: /m);
ask("verify");
fs.rmSync(scratch, { recursive: true });
console.log(name, "ok");
process.exit(0);
