"use strict";
// The data, its lanes, and which part of it is in view.

const $ = (id) => document.getElementById(id);
const summary = JSON.parse($("summary").textContent);
const items = JSON.parse($("items").textContent);
const byID = new Map(items.map((it) => [it.id, it]));
const clamp = (x, low, high) => Math.max(low, Math.min(high, x));
const serverName = (s) => (s.scope ? s.scope + "/" : "") + (s.server || "(unnamed)");
const serverKey = (s) => JSON.stringify([s.scope || "", s.server || ""]);
const isRun = (it) => !it.run;
const isDormant = (it) => it.outcome === "dormant";
const isInstance = (it) => !isRun(it) && !isDormant(it);

for (const it of items) {
  it.start ||= summary.ends;
  it.last = Math.max(it.start, it.gone || (it.live ? summary.written : summary.ends), it.end || 0); // the end of its bar
  it.reach = Math.max(it.last, it.cooled || 0);
  it.blemished = Boolean(it.trouble || it.orphaned || it.kill || it.hung);
  it.onlyHung = Boolean(it.hung) && ["running", "stopped", "closed_by_client", "handshake_timeout"].includes(it.outcome);
}

// A server may be recorded as dormant while its last instance is still ending, and may never start at all.
const servers = new Map(summary.servers.map((s) => [serverKey(s), s]));
for (const it of items.filter(isDormant)) {
  it.start = clamp(byID.get(it.previous)?.gone || 0, it.start, it.last);
  if (servers.has(serverKey(it))) continue;
  servers.set(serverKey(it), { scope: it.scope, server: it.server || "", starts: 0, failures: 0, orphans: 0, kills: 0, calls: 0, peak: 0 });
}
summary.servers = [...servers.values()];
items.sort((a, b) => a.start - b.start || isDormant(b) - isDormant(a));

// whole is the time that the page covers, with a margin.
const whole = (() => {
  const first = items.reduce((t, it) => Math.min(t, it.start, it.asked || t), summary.ends);
  // A time that was asked for runs to when the page was written, as the bar of a live server does.
  const last = items.reduce((t, it) => Math.max(t, it.last), summary.since ? summary.written : first);
  const from = clamp(summary.since || first, first, last);
  const end = clamp(summary.until || last, from, last);
  // A long cooldown at the end must not squeeze all that led to it.
  const to = items.reduce((t, it) => Math.max(t, Math.min(it.reach, end + (end - from) / 4)), end);
  const margin = Math.max((to - from) / 40, 10);
  return { from: from - margin, to: to + margin, first: from, last: end };
})();

// Of the items, matches pass the filter, and shown has their owners too.
const state = { from: whole.from, to: whole.to, server: null, words: [], lanes: [], matches: [], shown: [], selected: null, hovered: null };

const ROW = items.some((it) => it.memory) ? 36 : 26;

// pack puts the instances that overlap in rows of their own, as far as there are rows.
// A lane gets more of them once the filter has put the other lanes aside.
function pack(lane) {
  const ends = [], most = state.lanes.length > 2 ? 16 : 200;
  lane.rows = [];
  lane.crowded = 0;
  for (const it of lane.items) {
    let row = ends.findIndex((end) => end <= it.start);
    if (row < 0) row = ends.length < most ? ends.length : ends.indexOf(Math.min(...ends));
    if (ends[row] > it.start) lane.crowded++;
    ends[row] = Math.max(ends[row] || 0, it.last);
    (lane.rows[row] ||= []).push(it);
    it.lane = lane;
    it.row = row;
  }
  lane.height = lane.rows.length * ROW + 14;
}

function hasWords(it) {
  it.text ??= [
    serverName(it), it.id, it.run, it.headline, it.outcome, it.cause, badge(it), ...labelsOf(it), ...it.says,
    ...(it.tools || []).map(([name]) => name), ...(it.others || []), ...(it.stderr || []), ...it.events.flatMap((e) => [e.k, e.d]),
  ].join("\n").toLowerCase();
  return state.words.every((word) => it.text.includes(word));
}

// arrange fills the lanes with the items that pass the filter: owners first, then the most troubled servers.
function arrange(filter, troubleOnly) {
  state.words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  const lanes = new Map([["", { name: "owners", items: [] }]]);
  for (const s of summary.servers) lanes.set(serverKey(s), { name: serverName(s), tally: s, items: [] });

  const ofServer = (it) => !isRun(it) && serverKey(it) === serverKey(state.server);
  for (const it of items) {
    it.lane = null;
    it.matches = (!troubleOnly || it.blemished) && (!state.server || ofServer(it)) && (!state.words.length || hasWords(it));
  }
  state.matches = items.filter((it) => it.matches);
  const owners = new Set(state.matches.map((it) => it.run));
  state.shown = items.filter((it) => it.matches || owners.has(it.id));
  for (const it of state.shown) lanes.get(isRun(it) ? "" : serverKey(it)).items.push(it);
  state.lanes = [...lanes.values()].filter((lane) => lane.items.length);
  state.height = 0;
  for (const lane of state.lanes) {
    pack(lane);
    lane.top = state.height;
    state.height += lane.height;
  }
}

// look shows the given time, as far as the page covers it.
function look(from, to) {
  const span = clamp(to - from, Math.min(20, whole.to - whole.from), whole.to - whole.from);
  state.from = clamp((from + to - span) / 2, whole.from, whole.to - span);
  state.to = state.from + span;
  redraw();
}

function zoom(factor, around) {
  if (factor < 1 && state.to - state.from <= 20) return;
  look(around - (around - state.from) * factor, around + (state.to - around) * factor);
}

const pan = (by) => look(state.from + by, state.to + by);

// moment is when the thing happened that an item is remembered for.
const moment = (it) => (it.onlyHung ? it.hung : it.end || it.start);

// withID returns the items that an id or its beginning stands for: instances and runs, or else
// dormancies, or else the first item of a run that has no bar of its own.
function withID(id) {
  if (byID.has(id)) return [byID.get(id)];
  const begins = (whole) => whole?.startsWith(id.toLowerCase());
  const found = items.filter((it) => begins(it.id));
  const ofRuns = [...new Map(items.filter((it) => begins(it.run)).reverse().map((it) => [it.run, it])).values()];
  return [found.filter((it) => !isDormant(it)), found, ofRuns].find((some) => some.length) || [];
}
