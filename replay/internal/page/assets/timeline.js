// Draws the lanes that are in view, and finds what is under the pointer.

const AXIS = 28;
const plot = { left: 0, right: 0 };
const xOf = (t) => plot.left + ((t - state.from) / (state.to - state.from)) * (plot.right - plot.left);
const timeAt = (x) => state.from + ((x - plot.left) / (plot.right - plot.left)) * (state.to - state.from);
const laneTop = (lane) => AXIS + lane.top - $("scroller").scrollTop;
const rowY = (lane, row) => laneTop(lane) + 9 + ROW / 2 + row * ROW;
const inView = (it) => it.reach >= state.from && Math.min(it.start, it.asked || it.start) <= state.to;

function drawTimeline() {
  const canvas = $("timeline");
  $("spacer").style.height = AXIS + Math.max(state.height, 80) + "px";
  canvas.style.height = $("scroller").clientHeight + "px";
  const width = canvas.clientWidth, height = canvas.clientHeight;
  const g = surface(canvas);
  plot.left = Math.round(clamp(width / 5, 110, 200));
  plot.right = width;

  const lanes = state.lanes.filter((lane) => laneTop(lane) < height && laneTop(lane) + lane.height > AXIS);
  const axis = ticks(state.from, state.to, Math.max(100, plot.right - plot.left));
  for (const lane of lanes) {
    if (lane === state.selected?.lane) box(g, colours.stripe, 0, laneTop(lane), width, lane.height);
    box(g, colours.grid, 0, laneTop(lane) + lane.height - 1, width, 1);
    drawLabel(g, lane);
  }
  g.save();
  g.beginPath();
  g.rect(plot.left, 0, width, height);
  g.clip();
  for (const tick of axis) box(g, tick.strong ? colours.rule : colours.grid, Math.round(xOf(tick.t)), 0, 1, height);
  for (const lane of lanes) lane.rows.forEach((row, i) => drawRow(g, row.filter(inView), rowY(lane, i)));
  outline(g, state.hovered, colours.muted, 1);
  outline(g, state.selected, colours.accent, 2);
  g.restore();
  drawAxis(g, axis, width);
  box(g, colours.rule, plot.left - 1, 0, 1, height);
  if (!state.lanes.length) write(g, items.length ? "Nothing passes the filter." : "Nothing to show.", plot.left + 16, AXIS + 40, colours.muted, "14px");
}

function drawAxis(g, axis, width) {
  box(g, colours.card, 0, 0, width, AXIS);
  box(g, colours.rule, 0, AXIS - 1, width, 1);
  if (!items.length) return;
  const first = Math.max(state.from, whole.first);
  write(g, `${dateOf(first)} ${zoneAt(first).name}`, 14, AXIS / 2, colours.muted, plot.left < 140 ? "10px" : "12px");
  g.textAlign = "center";
  for (const { t, label, strong } of axis) {
    const x = Math.round(xOf(t)), half = g.measureText(label).width / 2;
    box(g, colours.rule, x, AXIS - 5, 1, 5);
    if (x - half > plot.left && x + half < width) write(g, label, x, AXIS / 2, strong ? colours.text : colours.muted);
  }
  g.textAlign = "left";
}

function drawLabel(g, lane) {
  // The name of a tall lane stays in sight as it scrolls.
  const y = clamp(AXIS, laneTop(lane), laneTop(lane) + lane.height - ROW - 14) + 14, room = plot.left - 22, tally = lane.tally;
  const font = tally ? "600 13px" : "italic 600 13px";
  write(g, shorten(g, lane.name, font, room), 14, y, colours.text, font);
  const starts = tally ? plural(tally.starts, "start") : plural(lane.items.length, "run");
  const failed = tally?.failures ? `${number(tally.failures)} failed` : "";
  const both = shorten(g, `${starts}, ${failed}`, "11px", room) === `${starts}, ${failed}`;
  const lead = !failed ? starts : both ? starts + ", " : "";
  write(g, lead, 14, y + 15, colours.muted, "11px");
  write(g, failed, 14 + g.measureText(lead).width, y + 15, colours.bad, "11px");
}

// shorten takes the middle out of a text until it fits, since names differ at both ends.
function shorten(g, text, font, room) {
  g.font = `${font} ${FONT}`;
  const letters = [...text];
  for (let keep = Math.min(30, letters.length >> 1); keep > 0 && g.measureText(text).width > room; keep--) {
    text = letters.slice(0, keep).join("") + "…" + letters.slice(-keep).join("");
  }
  return text;
}

// drawRow draws every bar, and as many marks as can be told apart.
function drawRow(g, row, y) {
  const edge = (t) => clamp(xOf(t), plot.left - 10, plot.right + 10);
  const narrow = (it) => xOf(it.last) - xOf(it.start) < 3;
  const span = ([name, from, to], least) => spans[name].draw(g, edge(from), Math.max(edge(to), edge(from) + least), y);
  for (const it of row) {
    if (narrow(it)) span([isDormant(it) ? "dormant" : "running", it.start, it.last], 1.5);
    else spansOf(it).forEach((s) => span(s, 0));
    if (!narrow(it)) drawUsage(g, it, y);
  }
  // Trouble stays in sight however far out the view is.
  for (const it of row) {
    if (it.cooling) span(["cooldown", it.cooling, it.cooled], 3);
    if (it.orphaned && xOf(it.last) - xOf(it.orphaned) < 3) box(g, colours.orphaned, edge(it.orphaned), y - BAR / 2, 3, BAR);
    if (it.trouble && narrow(it)) box(g, colours.bad, edge(it.start), y - BAR / 2, 2, BAR);
  }
  for (const [name, timeOfMark] of Object.entries(markTimes)) {
    if (name === "start" && row.length > (plot.right - plot.left) / 12) continue;
    const xs = row.map(timeOfMark).filter(Boolean).map(xOf).sort((a, b) => a - b);
    // A row of signals from end to end would say nothing that its lane's pattern does not.
    const gap = name === "start" ? 3 : name === "term" && xs.length > 40 ? 44 : 11;
    let taken = -Infinity;
    for (const x of xs) if (x - taken >= gap && x > plot.left - 10 && x < plot.right + 10) marks[name].draw(g, (taken = x), y);
  }
}

// drawUsage draws an instance's memory, to the scale of its lane, and its calls.
function drawUsage(g, it, y) {
  if (it.memory) {
    const curve = [...it.memory, [Math.max(it.end || it.last, it.memory.at(-1)[0]), it.memory.at(-1)[1]]];
    drawMemory(g, curve.map(([t, bytes]) => [xOf(t), Math.min(1, bytes / it.lane.tally.peak)]), y);
  }
  for (const [from, to, calls, failures] of it.bursts || []) drawCalls(g, xOf(Math.max(from, it.start)), xOf(to), y, calls, failures);
}

// usageAt says what an instance held and did at a point of its bar.
function usageAt(it, x) {
  const point = it.memory?.findLast(([t]) => xOf(t) <= x);
  const [, , calls, failures] = it.bursts?.find(([from, to]) => xOf(from) - 3 <= x && x <= xOf(to) + 3) || [];
  const parts = [point && size(point[1]), calls && plural(calls, "call"), failures && `${number(failures)} failed`].filter(Boolean);
  return parts.length ? ` (here: ${parts.join(", ")})` : "";
}

function outline(g, it, colour, width) {
  if (!it?.lane || !inView(it)) return;
  const from = Math.max(xOf(it.start), plot.left - 20) - 8, to = Math.min(xOf(it.reach), plot.right + 20) + 9;
  g.beginPath();
  const above = it.memory ? 25 : 17;
  g.roundRect(from, rowY(it.lane, it.row) - above, to - from, above + 14, 6);
  g.strokeStyle = colour;
  g.lineWidth = width;
  g.stroke();
}

const laneAt = (y) => (y < AXIS ? undefined : state.lanes.find((lane) => y < laneTop(lane) + lane.height));

// itemAt returns the item nearest to a point of the canvas. In a crowd, trouble wins.
function itemAt(x, y) {
  const lane = laneAt(y);
  if (!lane || x < plot.left) return null;
  const row = clamp(Math.round((y + 2 - rowY(lane, 0)) / ROW), 0, lane.rows.length - 1);
  let best = null, nearest = 9;
  for (const it of lane.rows[row]) {
    const away = (to) => Math.max(xOf(it.start) - x, x - xOf(to), 0);
    let distance = Math.min(away(it.last), away(it.reach) + 4);
    if (it.trouble) distance = Math.min(distance, Math.abs(xOf(moment(it)) - x) - 7);
    if (distance <= nearest) [best, nearest] = [it, distance];
  }
  return best;
}
