// How each thing looks, on the timeline and in the legend.

const colours = {};
const FONT = "system-ui, sans-serif";

function readColours() {
  const style = getComputedStyle(document.documentElement);
  const names = "card stripe rule grid text muted accent start starting running stopping orphaned orphaned-ground cooldown bad signal";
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
};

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
  open: { label: "no end on record", draw: (g, x, y) => shape(g, colours.muted, colours.card, 1, [[x + 1, y - 5], [x + 7, y], [x + 1, y + 5]]) },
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
  ].filter(([, from, to]) => from && to >= from);
}

const stopMark = (name) => (it) => STOPS.get(it.cause)?.mark === name && it.end;

// markTimes tells when an item has each mark, the least important first.
const markTimes = {
  start: (it) => !isDormant(it) && it.start,
  open: (it) => !it.gone && it.last,
  term: (it) => it.term,
  kill: (it) => it.kill,
  restart: stopMark("restart"),
  limit: stopMark("limit"),
  overLimit: stopMark("overLimit"),
  hang: stopMark("hang"),
  failure: (it) => it.trouble && it.outcome !== "owner_died" && !(it.outcome === "failed" && STOPS.has(it.cause)) && moment(it),
  death: (it) => it.outcome === "owner_died" && moment(it),
};

function drawLegend() {
  $("legend").replaceChildren();
  const stops = ["hang", "overLimit", "limit", "restart"].filter((name) => items.some(markTimes[name])).map((name) => marks[name]);
  for (const look of [marks.start, ...Object.values(spans), marks.failure, ...stops, marks.death, marks.term, marks.kill, marks.open]) {
    const canvas = el("canvas");
    $("legend").append(el("li", "", canvas, look.label));
    const y = 9 + (look.nudge || 0);
    if (Object.values(spans).includes(look)) look.draw(surface(canvas), 0, 20, y);
    else look.draw(surface(canvas), 10, y);
  }
}
