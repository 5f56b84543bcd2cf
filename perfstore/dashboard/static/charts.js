// Draws each chart of a page, giving the browser a turn between them.

import { draw } from "./plot.js";

for (const element of document.querySelectorAll("[data-chart]")) {
  await draw(element, JSON.parse(element.dataset.chart));
  await new Promise((resolve) => setTimeout(resolve));
}
document.body.dataset.drawn = "yes";
