// Times as the page's own zone shows them, and the ticks of the axis.

const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const zoneAt = (t) => summary.zones.findLast((zone) => zone.from <= t) || summary.zones[0];
const offsetAt = (t) => zoneAt(t).offset * SECOND;
const wall = (t) => new Date(t + offsetAt(t)).toISOString();
const dateOf = (t) => wall(t).slice(0, 10);
const timeOf = (t) => wall(t).slice(11, 23);
const stamp = (t) => `${dateOf(t)} ${timeOf(t).slice(0, 8)} ${zoneAt(t).name}`;

function lapse(ms) {
  const units = [[2 * DAY, DAY, "days"], [2 * HOUR, HOUR, "hours"], [2 * MINUTE, MINUTE, "minutes"], [SECOND, SECOND, "s"]];
  const [, size, name] = units.find(([least]) => ms >= least) || [0, 1, "ms"];
  return `${Number((ms / size).toFixed(ms < 10 * size ? 1 : 0))} ${name}`;
}

const STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((n) => n * unit)),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 4, 7, 14, 28, 91, 364].map((n) => n * DAY),
];

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const dayOf = (t, step) => (step > 14 * DAY ? dateOf(t) : `${MONTHS[dateOf(t).slice(5, 7) - 1]} ${Number(dateOf(t).slice(8))}`);

// ticks returns as many round times between from and to as fit into a width, each with its label.
function ticks(from, to, width) {
  const room = (step) => (step < 100 || step > 14 * DAY ? 100 : step < SECOND ? 82 : step < MINUTE ? 72 : 56);
  const step = STEPS.find((s) => ((to - from) / s) * room(s) <= width) || Math.ceil((to - from) / 2 / DAY) * DAY;
  const all = [];
  const shift = offsetAt(from);
  for (let even = Math.floor((from + shift) / step) * step; even - shift <= to + step; even += step) {
    // Long steps keep to round hours of the wall clock across a change of its offset.
    const t = even - (step > HOUR ? offsetAt(even - shift) : shift);
    if (t < from || t > to) continue;
    const midnight = timeOf(t) === "00:00:00.000";
    const label = midnight || step >= DAY ? dayOf(t, step) : timeOf(t).slice(0, step >= MINUTE ? 5 : step >= SECOND ? 8 : step >= 100 ? 10 : 12);
    all.push({ t, label, strong: midnight && step < DAY });
  }
  return all;
}
