// Draws each chart of a page, giving the browser a turn between them.

import { instant } from "./format.js";
import { draw } from "./plot.js";

/** Dragging over a chart loads the page for that period, so every chart and table follows. */
function zoom(target, change) {
  const [since, until] = [0, 1].map((end) => change[`xaxis.range[${end}]`]);
  if (!since || !until) return;
  const url = new URL(location);
  url.searchParams.set("since", instant(since));
  url.searchParams.set("until", instant(until));
  url.hash = target.closest("section[id]")?.id ?? "";
  location.assign(url);
}

async function drawAll() {
  for (const target of document.querySelectorAll("[data-chart]")) {
    await draw(target, JSON.parse(target.dataset.chart));
    target.removeAllListeners("plotly_relayout");
    target.on("plotly_relayout", (change) => zoom(target, change));
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.drawn = "yes";
}

// A browser that goes back may keep the chart as it was dragged.
addEventListener("pageshow", ({ persisted }) => persisted && drawAll());
await drawAll();
