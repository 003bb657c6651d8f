// Starts the page, and keeps it drawn.

let frame = 0;

function redraw() {
  remember();
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    drawTimeline();
    drawOverview();
  });
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  readColours();
  drawLegend();
  redraw();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
$("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
window.addEventListener("popstate", followAddress);
window.addEventListener("resize", redraw);
new ResizeObserver(redraw).observe($("scroller"));

setTheme(prefersDark.matches);
showSummary();
listen();
followAddress();
drawTimeline();
drawOverview();
