// The strip below the lanes: starts and trouble over the whole time, and which part is in view.

const overviewX = (t) => plot.left + ((t - whole.from) / (whole.to - whole.from)) * (plot.right - plot.left);
const overviewTime = (x) => whole.from + ((x - plot.left) / (plot.right - plot.left)) * (whole.to - whole.from);

function drawOverview() {
  const canvas = $("overview"), height = canvas.clientHeight, g = surface(canvas);
  const BIN = 4, starts = [], trouble = [];
  const count = (bins, t) => {
    const bin = Math.floor((overviewX(t) - plot.left) / BIN);
    if (bin >= 0 && t <= whole.to) bins[bin] = (bins[bin] || 0) + 1;
  };
  for (const it of state.shown) {
    if (!isDormant(it)) count(starts, it.start);
    if (it.trouble) count(trouble, moment(it));
  }
  const most = [...starts, ...trouble].reduce((a, b) => Math.max(a, b || 0), 1);
  for (const [bins, colour] of [[starts, colours.stopping], [trouble, colours.bad]]) {
    bins.forEach((n, bin) => {
      const tall = Math.max(3, Math.sqrt(n / most) * (height - 8));
      box(g, colour, plot.left + bin * BIN, height - tall, BIN - 1, tall);
    });
  }
  if (state.to - state.from < whole.to - whole.from - 0.5) {
    const from = overviewX(state.from), width = Math.max(3, overviewX(state.to) - from);
    g.globalAlpha = 0.16;
    box(g, colours.accent, from, 0, width, height);
    g.globalAlpha = 1;
    for (const x of [from, from + width]) box(g, colours.accent, x - 1, 0, 2, height);
  }
  box(g, colours.rule, plot.left - 1, 0, 1, height);
  write(g, `${lapse(Math.min(state.to - state.from, whole.last - whole.first))} in view`, 14, 11, colours.text, "11px");
  write(g, plot.left < 140 ? "drag to zoom" : "drag here to zoom", 14, 26, colours.muted, "11px");
}
