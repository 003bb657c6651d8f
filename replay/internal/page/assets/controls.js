// What the pointer, the keys and the buttons do.

function select(it) {
  if (it && !it.lane) clearFilter();
  state.selected = it;
  showDetails(it);
  if (it) reveal(it);
  redraw();
}

// reveal scrolls and pans just enough to have an item in view.
function reveal(it) {
  const scroller = $("scroller"), y = rowY(it.lane, it.row);
  scroller.scrollTop += Math.min(0, y - 24 - AXIS) + Math.max(0, y + 20 - scroller.clientHeight);
  if (!inView(it)) pan(moment(it) - (state.from + state.to) / 2);
}

// visit selects an item and zooms to it, or to its end if it is already all that is in view.
function visit(it) {
  const again = it === state.selected && state.to - state.from <= (it.reach - it.start) * 1.5;
  const from = again && it.end ? it.end : it.start;
  const margin = Math.max((it.reach - from) / 6, 100);
  select(it);
  look(from - margin, it.reach + margin);
  $("chart").scrollIntoView({ block: "nearest" });
}

// revealDetails scrolls to the details where they stand below the chart, as on a phone.
function revealDetails() {
  if ($("details").offsetTop > $("chart").offsetTop + $("chart").offsetHeight) $("details").scrollIntoView({ block: "start" });
}

// revealMatches moves a zoomed view that lacks any of the filter's matches to them all.
function revealMatches() {
  if (!filtered() || !state.matches.length) return;
  if (!state.matches.every(inView)) {
    const from = state.matches[0].start, to = state.matches.reduce((t, it) => Math.max(t, it.reach), from);
    const margin = Math.max((to - from) / 6, 100);
    look(from - margin, to + margin);
  }
  if (state.selected?.lane) reveal(state.selected);
}

function applyFilter() {
  arrange($("filter").value, $("trouble").checked);
  showFilter();
  drawTimeline(); // at once, since the lanes' height decides how far they scroll
  // The panel is to show a match: the latest trouble, or else the latest.
  if (state.selected?.matches || !filtered()) showDetails(state.selected);
  else select(state.matches.findLast((it) => it.trouble && isInstance(it)) || state.matches.findLast(isInstance) || state.matches.at(-1) || null);
  revealMatches();
  redraw();
}

const filtered = () => Boolean(state.server || state.words.length || $("trouble").checked);

function clearFilter() {
  $("filter").value = "";
  $("trouble").checked = false;
  state.server = null;
  applyFilter();
}

// toggleServer shows one server alone, or all of them again.
function toggleServer(server) {
  state.server = state.server && serverKey(state.server) === serverKey(server) ? null : server;
  if (state.server) $("filter").value = "";
  applyFilter();
  $("chart").scrollIntoView({ block: "nearest" });
}

// stepTrouble goes round the trouble in the order in which it happened.
function stepTrouble(by) {
  const all = state.shown.filter((it) => it.trouble || it.hung || it === state.selected).sort((a, b) => moment(a) - moment(b));
  const at = all.indexOf(state.selected);
  const next = all.at((at < 0 ? Math.min(by, 0) : at + by) % all.length);
  if (!next) return;
  select(next);
  if (moment(next) < state.from || moment(next) > state.to) pan(moment(next) - (state.from + state.to) / 2);
  revealDetails();
}

function stepInLane(by) {
  const lane = state.selected?.lane;
  if (!lane) return stepLane(0);
  select(lane.items[lane.items.indexOf(state.selected) + by] || state.selected);
}

function stepLane(by) {
  const from = state.selected?.lane ? state.selected : null;
  const lane = state.lanes[from ? state.lanes.indexOf(from.lane) + by : 0];
  const t = clamp(from ? moment(from) : state.from, state.from, state.to);
  const away = (it) => Math.max(it.start - t, t - it.last, 0);
  if (lane) select(lane.items.reduce((a, b) => (away(b) < away(a) ? b : a)));
}

// zoomBy keeps the selected item's moment where it is, if that is in view.
function zoomBy(factor) {
  const t = state.selected?.lane ? moment(state.selected) : -1;
  zoom(factor, t >= state.from && t <= state.to ? t : (state.from + state.to) / 2);
}

// track calls move while a pointer is dragged over a canvas, and click if it was not.
function track(canvas, { move, click }) {
  let drag = null;
  canvas.addEventListener("pointerdown", (e) => {
    if (e.button !== 0) return;
    drag = { x: e.offsetX, from: state.from, to: state.to, moved: false };
    canvas.setPointerCapture(e.pointerId);
  });
  canvas.addEventListener("pointermove", (e) => {
    if (drag && (drag.moved ||= Math.abs(e.offsetX - drag.x) > 3)) move(drag, e.offsetX);
  });
  canvas.addEventListener("pointerup", (e) => {
    if (drag && !drag.moved) click(e.offsetX, e.offsetY);
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
}

function hover(e) {
  const over = e.type === "pointermove" && !e.buttons;
  const lane = over && e.offsetX < plot.left && laneAt(e.offsetY);
  const it = over ? itemAt(e.offsetX, e.offsetY) : null;
  $("timeline").style.cursor = it || lane?.tally ? "pointer" : e.buttons ? "grabbing" : "grab";
  showTip(it ? it.headline + usageAt(it, e.offsetX) : lane?.name, e.clientX, e.clientY);
  if (it !== state.hovered) redraw();
  state.hovered = it;
}

function wheel(e) {
  const unit = e.deltaMode ? 16 : 1, sideways = e.shiftKey ? e.deltaX || e.deltaY : e.deltaX;
  if (e.ctrlKey || e.metaKey) zoom(Math.exp(clamp(e.deltaY * unit, -50, 50) / 100), timeAt(Math.max(e.offsetX, plot.left)));
  else if (e.shiftKey || Math.abs(e.deltaX) > Math.abs(e.deltaY)) pan(timeAt(sideways * unit) - timeAt(0));
  else return;
  e.preventDefault();
}

const KEYS = {
  ArrowLeft: (e) => (e.shiftKey ? pan((state.from - state.to) / 5) : stepInLane(-1)),
  ArrowRight: (e) => (e.shiftKey ? pan((state.to - state.from) / 5) : stepInLane(1)),
  ArrowUp: () => stepLane(-1),
  ArrowDown: () => stepLane(1),
  Enter: () => state.selected && visit(state.selected),
  Escape: () => select(null),
  "+": () => zoomBy(1 / 2),
  "=": () => zoomBy(1 / 2),
  "-": () => zoomBy(2),
  0: () => look(whole.from, whole.to),
  n: () => stepTrouble(1),
  p: () => stepTrouble(-1),
  "/": () => $("filter").select(),
};

function key(e) {
  if (e.ctrlKey || e.metaKey || e.altKey) return;
  if (e.target === $("filter")) {
    if (e.key === "Enter") $("timeline").focus();
    return;
  }
  const presses = e.key === "Enter" && e.target.closest("button, summary");
  const scrolls = ["ArrowUp", "ArrowDown"].includes(e.key) && e.target === $("details");
  if (!KEYS[e.key] || presses || scrolls) return;
  e.preventDefault();
  KEYS[e.key](e);
  if (e.key === "/") $("filter").focus();
}

function listen() {
  const canvas = $("timeline");
  let picked = null;
  track(canvas, {
    move(drag, x) {
      const by = ((drag.x - x) / (plot.right - plot.left)) * (drag.to - drag.from);
      look(drag.from + by, drag.to + by);
    },
    click(x, y) {
      picked = itemAt(x, y);
      if (picked) select(picked);
      else if (x < plot.left && laneAt(y)?.tally) toggleServer(laneAt(y).tally);
    },
  });
  // Not before the click, or it would land on whatever has moved under the finger.
  canvas.addEventListener("click", () => {
    if (picked) revealDetails();
    picked = null;
  });
  track($("overview"), {
    move: (drag, x) => look(overviewTime(Math.min(drag.x, x)), overviewTime(Math.max(drag.x, x))),
    click: (x) => pan(overviewTime(x) - (state.from + state.to) / 2),
  });
  canvas.addEventListener("dblclick", (e) => {
    const it = itemAt(e.offsetX, e.offsetY);
    if (it) visit(it);
    else if (e.offsetX > plot.left) zoom(1 / 4, timeAt(e.offsetX));
  });
  canvas.addEventListener("pointermove", hover);
  canvas.addEventListener("pointerleave", hover);
  canvas.addEventListener("wheel", wheel, { passive: false });
  document.addEventListener("keydown", key);
  $("scroller").addEventListener("scroll", redraw);
  $("filter").addEventListener("input", applyFilter);
  $("trouble").addEventListener("change", applyFilter);
  for (const heading of $("servers").querySelectorAll("th[data-by]")) heading.firstChild.addEventListener("click", () => sortServers(heading));
  $("only").addEventListener("click", () => toggleServer(state.server));
  for (const [id, name] of Object.entries({ in: "+", out: "-", all: 0, earlier: "p", later: "n" })) $(id).addEventListener("click", KEYS[name]);
}
