// Drives one real client through what --auto mends. Run it through .ci/clients:
//   node auto.mjs CLIENT TOOLS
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
const scratch = fs.mkdtempSync(join(tools, `auto-${name}-`));
const [home, project, state] = ["home", "project", "state"].map((dir) => join(scratch, dir));
const mcplc = join(tools, "mcplc");
const model = await startModel();
const ask = (...args) => execFileSync(mcplc, ["--dir", state, ...args], { encoding: "utf8" });
const log = (kind) => ask("log", "--json").split("\n").filter(Boolean).map((line) => JSON.parse(line)).filter((e) => e.kind === kind);
const edit = (prefix, ...names) => fs.writeFileSync(join(project, "tools.mjs"), `export const prefix = "${prefix}", names = ${JSON.stringify(names)};`);

fs.mkdirSync(project);
fs.writeFileSync(join(project, "package.json"), "{}");
fs.copyFileSync(join(import.meta.dirname, "servers/moving.mjs"), join(project, "server.mjs"));
edit("", "probe_echo");

async function until(condition) {
  for (let waited = 0; !condition(); waited += 100) {
    assert(waited < 60_000, `waited in vain for ${condition}; see ${scratch}`);
    await sleep(100);
  }
}

// session runs the client once. Before each of its steps the model has the last one's result. A step
// returns the tool to call and its text. Session returns all that the model was last shown.
async function session(flags, ...steps) {
  const server = { command: mcplc, args: ["run", "--dir", state, "--name", "probe", "--auto", ...flags, "--", process.execPath, join(project, "server.mjs"), scratch] };
  const { files, env, args } = clients[name](server, model.url, project);
  for (const [file, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(home, file)), { recursive: true });
    fs.writeFileSync(join(home, file), typeof content === "string" ? content : JSON.stringify(content));
  }
  const output = fs.openSync(join(scratch, "output"), "a");
  const client = spawn(join(tools, "node_modules/.bin", name), args, {
    cwd: project, detached: true, stdio: ["ignore", output, output],
    env: { HOME: home, PATH: `${dirname(process.execPath)}:/usr/bin:/bin`, ...env },
  });
  const turn = (model.turn = { steps });
  const limit = setTimeout(() => process.kill(-client.pid, "SIGKILL"), 180_000);
  await once(client, "exit");
  clearTimeout(limit);
  await until(() => JSON.parse(ask("ps", "--json")).active.length === 0);
  return turn.shown;
}

function check(what, shown, ...wanted) {
  for (const text of wanted) assert(shown.includes(text), `${what}: the model was not shown "${text}"; see ${scratch}`);
  console.log(name, what, "ok");
}

check("a banner", await session([], () => ["probe_echo", "first"]), "echoed:first");

const kill = async () => {
  const exits = log("exited").length;
  process.kill(Number(fs.readFileSync(join(scratch, "pid"), "utf8")), "SIGKILL");
  await until(() => log("exited").length > exits);
  return ["probe_echo", "after"];
};
check("a killed server", await session([], () => ["probe_echo", "before"], kill), "echoed:before", "echoed:after", "from a new process");

fs.writeFileSync(join(scratch, "login"), "");
check("a login and a reconnect", await session([], () => ["probe_inbox", "mail"]), "echoed:mail");

const save = async () => {
  const starts = log("ready").length;
  await sleep(1500);
  edit("new_", "probe_echo", "probe_added");
  await until(() => log("ready").length > starts);
  await sleep(1500); // for the client to ask for the list
  return ["probe_echo", "code"];
};
const shown = await session(["--watch", project], () => ["probe_echo", "old"], save, () => ["probe_added", "tool"]);
check("an edit under --watch", shown, "echoed:old", "echoed:new_code");
assert.equal(shown.includes("echoed:new_tool"), name !== "codex", "docs/reference/auto.md says which client takes up a new tool at once");

ask("verify");
fs.rmSync(scratch, { recursive: true });
process.exit(0);
