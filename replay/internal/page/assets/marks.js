// How each thing looks, on the timeline and in the legend.

const colours = {};
const FONT = "system-ui, sans-serif";

function readColours() {
  const style = getComputedStyle(document.documentElement);
  const names = "card stripe rule grid text muted accent start starting running stopping orphaned orphaned-ground cooldown bad signal memory calls";
  for (const name of names.split(" ")) colours[name] = style.getPropertyValue("--" + name).trim();
  colours.hatched = hatch(colours["orphaned-ground"], 2.6);
  colours.faint = hatch(colours.card, 1);
}

function hatch(ground, width) {
  const tile = Object.assign(document.createElement("canvas"), { width: 16, height: 16 });
  const g = tile.getContext("2d");
  g.scale(2, 2);
  g.fillStyle = ground;
  g.fillRect(0, 0, 8, 8);
  for (const x of [-8, 0, 8]) stroke(g, colours.orphaned, width, [[x - 1, 9], [x + 9, -1]]);
  const pattern = g.createPattern(tile, "repeat");
  pattern.setTransform(new DOMMatrix().scale(0.5));
  return pattern;
}

// surface clears a canvas, sizes it for the screen's pixels, and returns its context.
function surface(canvas) {
  const scale = window.devicePixelRatio || 1;
  canvas.width = canvas.clientWidth * scale;
  canvas.height = canvas.clientHeight * scale;
  const g = canvas.getContext("2d");
  g.scale(scale, scale);
  g.textBaseline = "middle";
  g.lineJoin = "round";
  return g;
}

function box(g, fill, x, y, width, height) {
  g.fillStyle = fill;
  g.fillRect(x, y, width, height);
}

function stroke(g, colour, width, ...lines) {
  g.beginPath();
  for (const line of lines) line.forEach(([x, y], i) => (i ? g.lineTo(x, y) : g.moveTo(x, y)));
  g.strokeStyle = colour;
  g.lineWidth = width;
  g.stroke();
}

// shape fills a polygon, with a rim that sets it off from the bar beneath.
function shape(g, fill, rim, width, points) {
  stroke(g, rim, width, [...points, points[0], points[1]]);
  g.fillStyle = fill;
  g.fill();
}

function write(g, text, x, y, colour, font = "12px") {
  g.font = `${font} ${FONT}`;
  g.fillStyle = colour;
  g.fillText(text, x, y);
}

const BAR = 10;
const bar = (colour) => (g, from, to, y) => box(g, colours[colour], from, y - BAR / 2, to - from, BAR);
const triangle = (x, y) => [[x - 4, y - 14], [x + 4, y - 14], [x, y - 7]];

// A span lasts from one time to another.
const spans = {
  starting: { label: "not yet ready", draw: bar("starting") },
  running: { label: "ready", draw: bar("running") },
  stopping: { label: "stopping", draw: bar("stopping") },
  orphaned: { label: "orphaned", draw: bar("hatched") },
  unseen: { label: "orphaned at some point", draw: bar("faint") },
  dormant: {
    label: "dormant",
    draw(g, from, to, y) {
      g.setLineDash([2, 3]);
      stroke(g, colours.start, 2, [[from, y], [to, y]]);
      g.setLineDash([]);
    },
  },
  cooldown: { label: "cooldown", draw: (g, from, to, y) => box(g, colours.cooldown, from, y + 7, to - from, 3), nudge: -8 },
  asked: { label: "first call waits", draw: (g, from, to, y) => box(g, colours.accent, from, y + 7, to - from, 3), nudge: -8 },
};

const MEMORY = 16;

// drawMemory draws a curve of [x, share of the lane's peak] on top of a bar.
function drawMemory(g, points, y) {
  const foot = y - BAR / 2, curve = points.map(([x, share]) => [x, foot - 1 - share * MEMORY]);
  stroke(g, "transparent", 1, [[curve[0][0], foot], ...curve, [curve.at(-1)[0], foot]]);
  g.globalAlpha = 0.25;
  g.fillStyle = colours.memory;
  g.fill();
  g.globalAlpha = 1;
  stroke(g, colours.memory, 1.2, curve);
}

// drawCalls draws the calls of a time as ticks within a bar. The log has their number and
// not each one's moment, so the ticks are spread evenly, with the failures' share in red.
// That share is counted from the end, since a failure is most often the last call.
function drawCalls(g, from, to, y, calls, failures) {
  const ticks = clamp(Math.floor((to - from) / 4), 1, calls), step = (to - from) / Math.max(1, ticks - 1);
  const failed = (i) => Math.ceil(((ticks - i) * failures) / calls);
  const first = step ? Math.max(0, Math.floor(-from / step)) : 0;
  for (let i = first; i < ticks && from + i * step <= g.canvas.clientWidth; i++) {
    box(g, failed(i) > failed(i + 1) ? colours.bad : colours.calls, Math.round(from + i * step) - 1, y - 3, 2, 6);
  }
}

const usageLooks = [
  { label: "memory", has: (it) => it.memory, draw: (g, x, y) => drawMemory(g, [[0, 0.2], [8, 0.3], [20, 0.8]], y + 13) },
  { label: "calls", has: (it) => it.bursts, draw: (g, x, y) => drawCalls(g, 4, 16, y, 3, 0) },
  { label: "failed calls", has: (it) => it.bursts?.some((burst) => burst[3]), draw: (g, x, y) => drawCalls(g, 4, 16, y, 3, 3) },
];

const arrow = (x, y) => [[x + 1, y - 5], [x + 7, y], [x + 1, y + 5]];

const hourglass = (x, y) => [[x - 5, y - 7], [x + 5, y - 7], [x - 5, y + 7], [x + 5, y + 7]];
const square = (x, y) => [[x - 4, y - 4], [x + 4, y - 4], [x + 4, y + 4], [x - 4, y + 4]];

// STOPS are the causes of a stop that are drawn and counted: those that nobody asked for, and a restart.
const STOPS = new Map(Object.entries({
  hung: { label: "hung", mark: "hang" },
  not_ready: { label: "not ready in time", mark: "hang" },
  memory: { label: "over the memory limit", mark: "overLimit" },
  lifetime: { label: "at the maximum lifetime", mark: "limit" },
  evicted: { label: "evicted", mark: "limit" },
  restart: { label: "restarted", mark: "restart" },
}));

// A mark stands at one time.
const marks = {
  start: { label: "start", draw: (g, x, y) => box(g, colours.start, x - 1, y - 8, 2, 16) },
  failure: {
    label: "crash or failure",
    draw(g, x, y) {
      const lines = [[[x - 4.5, y - 4.5], [x + 4.5, y + 4.5]], [[x - 4.5, y + 4.5], [x + 4.5, y - 4.5]]];
      g.lineCap = "round";
      stroke(g, colours.card, 6, ...lines);
      stroke(g, colours.bad, 2.6, ...lines);
      g.lineCap = "butt";
    },
  },
  hang: { label: "hung or not ready", draw: (g, x, y) => shape(g, colours.bad, colours.card, 3, hourglass(x, y)) },
  overLimit: { label: "over the memory limit", draw: (g, x, y) => shape(g, colours.bad, colours.bad, 2, square(x, y)) },
  limit: { label: "stopped at a limit", draw: (g, x, y) => shape(g, colours.card, colours.signal, 3, square(x, y)) },
  restart: { label: "restart", draw: (g, x, y) => shape(g, colours.accent, colours.card, 3, [[x - 5, y], [x + 5, y - 6], [x + 5, y + 6]]) },
  death: { label: "owner died", draw: (g, x, y) => shape(g, colours.bad, colours.card, 3, [[x, y - 7], [x + 7, y], [x, y + 7], [x - 7, y]]) },
  term: { label: "SIGTERM", draw: (g, x, y) => shape(g, colours.card, colours.signal, 2.4, triangle(x, y)), nudge: 10 },
  kill: { label: "SIGKILL", draw: (g, x, y) => shape(g, colours.signal, colours.signal, 2.4, triangle(x, y)), nudge: 10 },
  open: { label: "no end on record", draw: (g, x, y) => shape(g, colours.muted, colours.card, 1, arrow(x, y)) },
  live: { label: "still running", draw: (g, x, y) => shape(g, colours.start, colours.card, 1, arrow(x, y)) },
};

// spansOf returns an item's spans as [name, from, to], each drawn over those before it.
function spansOf(it) {
  if (isDormant(it)) return [["dormant", it.start, it.last]];
  const end = it.end || it.last;
  return [
    [isRun(it) ? "running" : "starting", it.start, end],
    ["running", it.ready, end],
    ["stopping", it.end, it.last],
    ["unseen", it.unseen, it.orphaned],
    ["orphaned", it.orphaned, it.last],
    ["cooldown", it.cooling, it.cooled],
    ["asked", it.asked, it.answered],
  ].filter(([, from, to]) => from && to >= from);
}

const stopMark = (name) => (it) => STOPS.get(it.cause)?.mark === name && it.end;

// markTimes tells when an item has each mark, the least important first.
const markTimes = {
  start: (it) => !isDormant(it) && it.start,
  open: (it) => !it.gone && !it.live && it.last,
  live: (it) => it.live && it.last,
  term: (it) => it.term,
  kill: (it) => it.kill,
  restart: stopMark("restart"),
  limit: stopMark("limit"),
  overLimit: stopMark("overLimit"),
  hang: (it) => it.hung || stopMark("hang")(it),
  failure: (it) => it.trouble && !it.onlyHung && it.outcome !== "owner_died" && !(it.outcome === "failed" && STOPS.has(it.cause)) && moment(it),
  death: (it) => it.outcome === "owner_died" && moment(it),
};

// labelsOf returns the legend's words for what an item shows, but for those that every item has.
const labelsOf = (it) => [
  ...spansOf(it).filter(([name]) => ["orphaned", "cooldown", "dormant", "asked"].includes(name)).map(([name]) => spans[name].label),
  ...usageLooks.filter((look) => look.has(it)).map((look) => look.label),
  ...Object.keys(markTimes).filter((name) => markTimes[name](it)).map((name) => (name === "hang" ? "hang " : "") + marks[name].label),
];

function drawLegend() {
  $("legend").replaceChildren();
  const ifDrawn = (...names) => names.filter((name) => items.some(markTimes[name])).map((name) => marks[name]);
  const lasting = Object.values(spans).filter((look) => look !== spans.asked || items.some((it) => it.asked));
  for (const look of [
    marks.start, ...lasting, ...usageLooks.filter((look) => items.some(look.has)), marks.failure, ...ifDrawn("hang", "overLimit", "limit", "restart"),
    marks.death, marks.term, marks.kill, ...ifDrawn("live", "open"),
  ]) {
    const canvas = el("canvas");
    $("legend").append(el("li", "", canvas, look.label));
    const y = 9 + (look.nudge || 0);
    if (Object.values(spans).includes(look)) look.draw(surface(canvas), 0, 20, y);
    else look.draw(surface(canvas), 10, y);
  }
}
