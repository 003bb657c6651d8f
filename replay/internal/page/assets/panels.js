// The parts of the page that are text. Strings only ever become text nodes.

const number = (n) => n.toLocaleString("en");
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

function size(bytes) {
  const [unit, name] = [[2 ** 30, "GiB"], [2 ** 20, "MiB"]].find(([least]) => bytes >= least) || [2 ** 10, "KiB"];
  return `${(bytes / unit).toFixed(bytes < 10 * unit ? 1 : 0)} ${name}`;
}

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function button(className, label, action) {
  const node = el("button", className, label);
  node.addEventListener("click", action);
  return node;
}

// fill puts the first few of a long list into a parent, and the rest when asked.
function fill(parent, list, few, render) {
  parent.replaceChildren(...list.slice(0, few).map(render));
  parent.closest("section").querySelector(".more")?.remove();
  if (list.length <= few) return;
  const more = button("link more", `Show ${number(list.length - few)} more`, () => {
    for (const entry of list.slice(few)) parent.append(render(entry));
    more.remove();
  });
  parent.closest("section").append(more);
}

function showSummary() {
  const total = (key) => summary.servers.reduce((sum, s) => sum + s[key], 0);
  const figure = (label, n, alarming) => el("div", "", el("dt", "", n === 1 ? label.slice(0, -1) : label), el("dd", n && alarming ? "bad" : "", number(n)));
  const deaths = new Set(items.filter((it) => it.outcome === "owner_died").map((it) => it.run || it.id)).size;
  $("period").textContent = summary.servers.length ? `${stamp(whole.first)} to ${stamp(whole.last)}` : summary.empty;
  $("written").textContent = whole.last < summary.written ? `Written at ${stamp(summary.written)}` : "";
  $("totals").append(
    figure("servers", summary.servers.length), figure("starts", total("starts")), figure("failures", total("failures"), true),
    figure("owner deaths", deaths, true), figure("orphans", total("orphans")), figure("forced kills", total("kills")));
  $("notes").append(...summary.notes.map((note) => el("p", "note", note)));

  const alike = new Map(); // patterns of one kind share their next step
  for (const p of summary.patterns) (alike.get(p.next) || alike.set(p.next, []).get(p.next)).push(p);
  const show = (it) => {
    visit(it);
    revealDetails();
  };
  const finding = (p) => el("p", "",
    el("strong", "", byID.has(p.instance) ? button("link", p.habit, () => show(byID.get(p.instance))) : p.habit),
    el("span", "muted", ": ", p.proof, "."));
  $("patterns").hidden = !summary.patterns.length;
  $("patterns").querySelector("ul").append(...[...alike].map(([next, patterns]) => el("li", "",
    ...patterns.slice(0, 5).map(finding),
    patterns.length > 5 ? el("details", "", el("summary", "muted", `${number(patterns.length - 5)} more`), ...patterns.slice(5).map(finding)) : "",
    el("p", "next", "Next: ", next))));
  showServers();
}

// sortServers puts the largest of a column first, in the table and in the lanes.
function sortServers(heading) {
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", "descending");
  summary.servers.sort((a, b) => b[heading.dataset.by] - a[heading.dataset.by]);
  showServers();
  applyFilter();
}

function showServers() {
  $("servers").hidden = !summary.servers.length;
  const stops = new Map(summary.servers.map((s) => [serverKey(s), new Map()]));
  for (const it of items.filter((it) => isInstance(it) && STOPS.has(it.cause))) {
    const counts = stops.get(serverKey(it)), label = STOPS.get(it.cause).label;
    counts.set(label, (counts.get(label) || 0) + 1);
  }
  const stopsOf = (s) => [...stops.get(serverKey(s))].map(([label, n]) => `${number(n)} ${label}`).join(", ");
  const cell = (n, className) => el("td", n ? className : "muted", number(n));
  fill($("servers").querySelector("tbody"), summary.servers, 25, (s) => el("tr", "",
    el("td", "", button("link", serverName(s), () => toggleServer(s)), el("div", "stops", stopsOf(s))),
    cell(s.starts), cell(s.failures, "bad"), cell(s.calls), s.peak ? el("td", "", size(s.peak)) : el("td", "muted", "-"), cell(s.orphans), cell(s.kills)));
}

const OUTCOMES = { running: "no end on record", closed_by_client: "closed by the client", start_failed: "could not start", owner_died: "owner died",
  handshake_timeout: "did not answer the handshake", handshake_refused: "refused the handshake" };

const badge = (it) => (it.presumed ? "presumably " : "") + (it.live && !isDormant(it) ? "running" : OUTCOMES[it.outcome] || it.outcome) +
  (STOPS.has(it.cause) ? ": " + STOPS.get(it.cause).label : "");

// showFilter says what the filter lets through, and what the lanes have no room for.
function showFilter() {
  const shown = state.matches.filter(isInstance).length, all = items.filter(isInstance).length;
  $("count").textContent = (shown === all ? "" : `${number(shown)} of `) + plural(all, "instance");
  $("earlier").disabled = $("later").disabled = !state.shown.some((it) => it.trouble || it.hung);
  const cut = state.words.length ? items.filter((it) => it.cut && !it.matches).length : 0;
  $("cut").hidden = !cut;
  $("cut").textContent = `The filter saw only the end of the stderr of ${plural(cut, "instance")} that it left out. "mcplc logs" may have the rest.`;
  $("only").hidden = !state.server;
  $("only").replaceChildren("Only ", el("bdi", "", state.server ? serverName(state.server) : ""), " ×");
  $("crowded").replaceChildren(...state.lanes.filter((lane) => lane.crowded).map((lane) => el("p", "note", el("bdi", "", lane.name),
    ` has more at once than its ${lane.rows.length} rows, so ${number(lane.crowded)} of its bars lie over others. `,
    lane.tally && state.lanes.length > 2 ? "Click its name for more rows." : "The arrow keys reach them all.")));
}

// marked returns a text with the filter's words highlighted.
function marked(text) {
  if (!state.words.length) return [text];
  const words = new RegExp(`(${state.words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})`, "i");
  return text.split(words).map((part, i) => (i % 2 ? el("mark", "", part) : part));
}

function showMessage(title, text) {
  $("details").replaceChildren(el("h2", "", title), el("p", "muted", text));
}

function showNothing() {
  if (!summary.servers.length) showMessage("Nothing to show", summary.empty);
  else if (!state.matches.length) showMessage("Nothing passes the filter", "It looks at names, ids, tools, stderr and all that the details say.");
  else showMessage(items.some((it) => it.trouble) ? "Nothing selected" : summary.calm, "Click a bar to read what happened to that instance.");
}

function toolTable(tools) {
  const row = ([name, calls, failures, ...times]) => el("tr", "",
    el("td", "", el("bdi", "", ...marked(name))), el("td", "", calls), el("td", failures === "0" ? "muted" : "bad", failures), ...times.map((time) => el("td", "", time)));
  return el("table", "tools", el("tr", "", ...["Tool", "Calls", "Failed", "Median", "Slowest"].map((name) => el("th", "", name))), ...tools.map(row));
}

function showDetails(it) {
  const panel = $("details");
  panel.scrollTop = 0;
  if (!it) return showNothing();
  const link = (other, label) => (other ? button("link", label, () => select(other)) : label);
  const left = isRun(it) && it.trouble ? items.filter((other) => other.run === it.id && isInstance(other) && other.last >= it.end).slice(0, 50) : [];
  panel.replaceChildren(
    el("div", "top",
      el("span", "badge " + (it.trouble ? "bad" : "muted"), badge(it)),
      $("later").disabled ? "" : button("onward", "Next ›", () => stepTrouble(1)),
      button("", "Zoom there", () => visit(it))),
    el("h2", "", it.headline),
    isRun(it) ? el("p", "ids", "run ", it.id) : el("p", "ids", isDormant(it) ? "in" : `instance ${it.id} of`, " run ", link(byID.get(it.run), it.run.slice(0, 8))),
    el("ul", "says", ...it.says.map((sentence) => el("li", "", ...marked(sentence)))),
    ...(left.length ? [el("h3", "", "The servers that it left"), el("ul", "", ...left.map((other) => el("li", "", link(other, serverName(other)))))] : []),
    ...(it.tools ? [el("h3", "", "Calls"), toolTable(it.tools)] : []),
    ...(it.stderr ? [el("h3", "", "Last stderr"), el("pre", "", ...marked(it.stderr.join("\n")))] : []),
    it.cut ? el("p", "ids", `The page has only the last ${it.kept || 4} KiB, so earlier lines may be missing. "mcplc logs ${it.id.slice(0, 8)}" may have them.`) : "",
    it.events.length ? el("h3", "", "Events") : "",
    el("ol", "events", ...it.events.flatMap((e, i) => [
      i && dateOf(e.t) === dateOf(it.events[i - 1].t) ? "" : el("li", "day", `${dateOf(e.t)} ${zoneAt(e.t).name}`),
      el("li", "", el("span", "muted", timeOf(e.t)), el("code", "", e.k), el("span", "muted", "#" + e.n), el("span", "detail", ...marked(e.d || ""))),
    ])));
  const match = panel.querySelector("mark")?.getBoundingClientRect(), bounds = panel.getBoundingClientRect();
  if (match?.bottom > Math.min(bounds.bottom, innerHeight)) panel.scrollTop = match.top - bounds.top - bounds.height / 2;
}

function showTip(text, x, y) {
  const tip = $("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = "0";
  tip.style.left = clamp(x + 12, 4, document.documentElement.clientWidth - tip.offsetWidth - 4) + "px";
  tip.style.top = y + 18 + "px";
}
