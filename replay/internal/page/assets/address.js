// Keeps the selection, the zoom and the filter in the address, for a reload, Back and a link.

function address() {
  const fields = new URLSearchParams({ id: state.selected?.id || "" });
  if (state.to - state.from < whole.to - whole.from - 0.5) {
    fields.set("from", Math.round(state.from));
    fields.set("to", Math.round(state.to));
  }
  if ($("filter").value) fields.set("filter", $("filter").value);
  if ($("trouble").checked) fields.set("trouble", 1);
  if (state.server) fields.set("server", state.server.server);
  if (state.server?.scope) fields.set("scope", state.server.scope);
  return fields;
}

// visited is the address that the page last took or wrote, and which of its fields that changed.
const visited = { fields: null, changed: "", timer: 0 };

// remember waits for a pause, since browsers refuse a change at each frame. A row of
// zooms, or of letters in the filter, is one step back.
function remember() {
  clearTimeout(visited.timer);
  visited.timer = setTimeout(() => {
    const fields = address(), differs = (name) => fields.get(name) !== visited.fields.get(name);
    if (String(fields) === String(visited.fields)) return;
    const changed = differs("filter") ? "filter" : ["id", "trouble", "server", "scope"].some(differs) ? "" : "zoom";
    history[changed && changed === visited.changed ? "replaceState" : "pushState"](null, "", "#" + fields);
    Object.assign(visited, { fields, changed });
  }, 100);
}

function followAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  $("filter").value = fields.get("filter") || "";
  $("trouble").checked = fields.has("trouble");
  state.server = fields.has("server") ? { scope: fields.get("scope") || "", server: fields.get("server") } : null;
  state.selected = null;
  applyFilter();
  const bare = /^#([0-9a-f-]{4,})$/i.exec(location.hash)?.[1];
  const id = fields.get("id") ?? bare ?? state.selected?.id ?? summary.selected;
  const found = id ? withID(id) : [];
  select(found.length === 1 ? found[0] : null);
  if (found.length > 1) showMessage("Which one?", `${number(found.length)} ids on this page begin with ${id}. Give more of the id.`);
  if (id && !found.length) showMessage("Not on this page", `The address names ${id}, which this page does not have.`);
  const from = Number(fields.get("from")), to = Number(fields.get("to"));
  if (Number.isFinite(to - from) && to > from) look(from, to);
  else look(whole.from, whole.to);
  Object.assign(visited, { fields: address(), changed: "" });
}
