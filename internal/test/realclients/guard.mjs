// Runs Claude Code under mcplc guard on a terminal, and quits it with "Move to background and exit".
// The session that it keeps must stay, and its server's helper must end. Run it through .ci/clients:
//   node guard.mjs guard TOOLS
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { networkInterfaces } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { clients } from "./clients.mjs";
import { startModel } from "./model.mjs";

assert(process.ppid === 1 && Object.keys(networkInterfaces()).join() === "lo", "this needs private PID and network namespaces");
const tools = process.argv[3];
const scratch = fs.mkdtempSync(join(tools, "run-guard-"));
const [home, project, state, tmp] = ["home", "project", "state", "tmp"].map((dir) => join(scratch, dir));
for (const dir of [home, project, tmp]) fs.mkdirSync(dir);
const mcplc = join(tools, "mcplc");
const log = () => execFileSync(mcplc, ["--dir", state, "log", "--json"], { encoding: "utf8" }).split("\n").filter(Boolean).map((line) => JSON.parse(line));
const words = (pid) => { try { return fs.readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0"); } catch { return [""]; } };
const named = (name) => fs.readdirSync("/proc").filter((pid) => /^\d+$/.test(pid) && words(pid)[0] === name).map(Number);

// Claude Code offers the background only while it has a task, so the model starts one.
const model = await startModel();
const command = "nohup bash -c 'exec -a dev-server sleep 600' >/dev/null 2>&1 & exec -a long-task sleep 600";
model.turn = { call: true, builtIn: { name: "Bash", input: { command, run_in_background: true } } };

const server = { command: process.execPath, args: [join(import.meta.dirname, "servers/server.mjs"), scratch] };
const { files, env } = clients.claude(server, model.url, project);
const consents = { customApiKeyResponses: { approved: [env.ANTHROPIC_API_KEY] }, projects: { [project]: { hasTrustDialogAccepted: true } } };
fs.writeFileSync(join(home, ".claude.json"), JSON.stringify({ ...files[".claude.json"], ...consents }));

// The shell goes on after guard, as a person's does: the terminal's end would hang up on what is left.
const terminal = spawn("script", ["-qec", `stty cols 120 rows 40; "$MCPLC" --dir "$STATE" guard -- claude 'Start it.' --permission-mode default --allowedTools Bash; echo "status=$?."; read line`, "/dev/null"], {
  cwd: project,
  env: { HOME: home, TMPDIR: tmp, TERM: "xterm", SHELL: "/bin/bash", MCPLC: mcplc, STATE: state, PATH: `${join(tools, "node_modules/.bin")}:${dirname(process.execPath)}:/usr/bin:/bin`, ...env },
});
let screen = "";
terminal.stdout.on("data", (data) => (screen += data));
const shown = () => stripVTControlCharacters(screen);
const shows = (text) => shown().replace(/\s/g, "").includes(text.replace(/\s/g, "")); // spaces may be drawn by moving the cursor

async function until(what, holds) {
  for (let waited = 0; !holds(); waited += 200) {
    assert(waited < 120_000, `waiting for ${what}; see ${scratch} and this screen:\n${shown()}`);
    await sleep(200);
  }
}

async function press(keys) {
  await sleep(1000); // keys that come together are taken for a paste
  terminal.stdin.write(keys);
}

await until("the task and the server", () => ["long-task", "dev-server", "probe-helper"].every((name) => named(name).length > 0) && shows("done"));
const [helper] = named("probe-helper");
await press("/exit");
await press("\r");
await until("the question", () => shows("Move to background and exit"));
await press("\x1b[B");
await press("\r");
await until("guard's end", () => /status=\d+\./.test(shown()));

const line = shown().match(/mcplc: .*/g);
console.log("guard", line);
const left = log().find((e) => e.kind === "reaped").processes ?? [];
assert(shows("status=0."), shown());
assert.equal(line.length, 1);
assert.match(line[0], /left running what claude had detached: .*claude/);
assert(!named("probe-helper").includes(helper), "the helper of the server that it left still runs");
await sleep(3000);
assert(left.some((p) => p.name.startsWith("claude") && words(p.pid)[0] !== ""), "the session in the background is gone");
assert.equal(named("dev-server").length, 1, "the server under nohup is gone");
terminal.stdin.write("\n");
await once(terminal, "exit");
fs.rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
console.log("guard ok");
process.exit(0);
