// Plays a week of one real client with lazy servers: each day has a new shell under fnm, and the client
// is updated in the middle. Only the first day may start a server. Run it through .ci/clients:
//   node week.mjs claude|codex-exec|codex-terminal TOOLS
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import fs from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { clients } from "./clients.mjs";
import { startModel } from "./model.mjs";

assert(process.ppid === 1 && Object.keys(networkInterfaces()).join() === "lo", "this needs private PID and network namespaces");
const [kind, tools] = process.argv.slice(2);
assert(!tools.startsWith(tmpdir() + "/"), "Codex leaves PATH alone if its home is in the temporary folder; set MCPLC_CLIENTS");
const name = kind.split("-")[0];
const terminal = kind === "codex-terminal";
const scratch = fs.mkdtempSync(join(tools, `week-${kind}-`));
const [home, project, state, installed] = ["home", "project", "state", "installed"].map((dir) => join(scratch, dir));
const mcplc = join(tools, "mcplc");
const model = await startModel();
const read = (file) => { try { return fs.readFileSync(file, "utf8"); } catch { return ""; } };
const ask = (...args) => execFileSync(mcplc, ["--dir", state, ...args], { encoding: "utf8" });
const quote = (words) => words.map((word) => `'${word}'`).join(" ");

// The shell notes the PATH that the client gives the wrapper, to show that it does differ from day to day.
// Codex has no two releases with the same capabilities, so its update is played by editing its clientInfo.
const update = join(scratch, "update.sed");
const shim = `echo "$PATH" >${quote([join(scratch, "path")])}; exec "$@"` + (name === "codex" ? ` < <(exec sed -u -f ${quote([update])})` : "");
const lazy = (server, ...command) => ({
  command: "/bin/bash",
  args: ["--norc", "-c", shim, "bash", mcplc, "run", "--dir", state, "--name", server, "--lazy", "--", ...command, scratch],
});
const { files, env, args } = clients[name](lazy("probe", "node", join(tools, "servers/server.mjs")), model.url, project);
if (name === "claude") {
  files[".claude.json"].mcpServers.python = lazy("python", join(tools, "week/bin/python"), join(tools, "servers/server.py"));
  env.MCP_PROTOCOL_NEGOTIATION = "auto"; // it asks server/discover first
} else {
  files[".codex/config.toml"] += `[projects.${JSON.stringify(project)}]\ntrust_level = "trusted"\n`;
}
const servers = name === "claude" ? ["probe", "python"] : ["probe"];
for (const [file, content] of Object.entries(files)) {
  fs.mkdirSync(dirname(join(home, file)), { recursive: true });
  fs.writeFileSync(join(home, file), typeof content === "string" ? content : JSON.stringify(content));
}
fs.mkdirSync(project);
const node = join(home, ".local/share/fnm/node-versions", process.version, "installation");
fs.mkdirSync(dirname(node), { recursive: true });
fs.symlinkSync(dirname(dirname(process.execPath)), node);

// others are all that a session has left running, such as Codex's daemon. The namespace holds nobody else's.
const others = () => fs.readdirSync("/proc").map(Number).filter((pid) => pid > 1 && pid !== process.pid && read(`/proc/${pid}/cmdline`) !== "");

async function until(condition, what) {
  for (let waited = 0; !condition(); waited += 100) {
    assert(waited < 120_000, `no ${what}; see ${scratch}`);
    await sleep(100);
  }
}

async function session(day, release) {
  fs.rmSync(installed, { force: true });
  fs.symlinkSync(join(release, "node_modules/.bin"), installed);
  fs.writeFileSync(join(scratch, "starts"), "");
  const command = quote([join(installed, name), ...(terminal ? args.slice(-1) : args)]);
  const fnm = quote([join(tools, "week/bin/fnm")]);
  const shell = `eval "$(${fnm} env --shell bash)" && ${fnm} use ${process.version} && ` +
    (terminal ? `script -qec "stty cols 120 rows 40; ${command}" /dev/null` : command);
  const client = spawn("bash", ["-c", shell], {
    cwd: project, stdio: [terminal ? "pipe" : "ignore", "pipe", "pipe"],
    env: {
      HOME: home, PATH: "/usr/bin:/bin", TERM: day % 2 ? "xterm-256color" : "tmux-256color",
      TMUX_PANE: `%${day}`, _P9K_TTY: `/dev/pts/${day}`, DIRENV_WATCHES: `watch${day}`, ...env,
    },
  });
  for (const stream of [client.stdout, client.stderr]) {
    stream.on("data", (data) => {
      fs.appendFileSync(join(scratch, "output"), data);
      if (terminal && data.includes("\x1b[6n")) client.stdin.write("\x1b[1;1R"); // it asks where the cursor is
    });
  }
  // A one-shot session does not wait for a slow server, so the model takes as long as that does.
  const seen = (server) => JSON.parse(ask("catalogue", "--json")).some((entry) => entry.server === server && entry.hits + entry.misses >= day);
  const turn = (model.turn = { think: () => until(() => servers.every(seen), "entry") });
  await until(() => (terminal ? turn.listed : client.exitCode !== null), "end of the session");
  await until(() => {
    for (const pid of others()) try { process.kill(pid, "SIGTERM"); } catch { /* it has ended meanwhile */ }
    return others().length === 0;
  }, "end of its processes");
  assert(turn.listed, `the model was not shown the tool; see ${scratch}`);
  return { starts: read(join(scratch, "starts")).split("\n").length - 1, path: read(join(scratch, "path")) };
}

const paths = new Set();
const days = 7;
for (let day = 1; day <= days; day++) {
  fs.writeFileSync(update, day <= 3 ? "" : 's/"version":"[0-9.]*"/"version":"1.0.0"/\n');
  const { starts, path } = await session(day, day <= 3 && name === "claude" ? join(tools, "older") : tools);
  console.log(kind, "day", day, "starts", starts);
  assert.equal(starts, day === 1 ? servers.length : 0, `see ${scratch}\n${ask("catalogue")}`);
  assert.match(path, name === "codex" ? /codex-arg0.*fnm_multishells/ : /fnm_multishells/);
  paths.add(path);
}
assert.equal(paths.size, days, "each shell has a PATH of its own");
console.log(ask("catalogue").trimEnd());
const entries = JSON.parse(ask("catalogue", "--json"));
for (const server of servers) {
  const { hits, misses } = entries.find((entry) => entry.server === server);
  assert(hits >= days - 1 && misses === 1, `${server} has ${hits} hits and ${misses} misses`);
}
if (kind === "codex-exec") {
  // A release that declares other capabilities may be given other tools, so that is a miss.
  const { starts } = await session(days + 1, join(tools, "older"));
  assert.equal(starts, 1);
  assert.match(ask("catalogue"), /differs in the client's capabilities$/m);
}
ask("verify");
fs.rmSync(scratch, { recursive: true });
console.log(kind, "week ok");
process.exit(0);
