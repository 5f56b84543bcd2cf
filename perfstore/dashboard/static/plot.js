// Draws lines over time with Plotly, in the page's colours and zone, with a legend and a table.

import { clock, decades, element, readable, scale } from "./format.js";

const TONES = 8;
const DAY_MS = 86400e3;
const latest = new Map();

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const [target, chart] of latest) draw(target, chart);
});

/** Plotly reads tags and templates in a label, and hosts choose what labels say. */
function asText(label) {
  return label.slice(0, 60).replace(/[&<>%]/g, (char) => `&#${char.charCodeAt(0)};`);
}

/** The points of a line, which breaks where its host was silent instead of crossing the gap. */
function points({ x, y, longestGap, breaks = [] }, size) {
  const kept = x.map((time, i) => [time, y[i]]).filter(([, value]) => value !== null);
  const gaps = kept.slice(1).map(([time], i) => time - kept[i][0]);
  const longest = longestGap ?? 6 * gaps.toSorted((a, b) => a - b)[gaps.length >> 1];
  const isAfterGap = (time, gap) => gap > longest || breaks.some((at) => time - gap < at && at < time);
  const broken = kept.flatMap(([time, value], i) =>
    isAfterGap(time, gaps[i - 1]) ? [[time, null], [time, value / size]] : [[time, value / size]]);
  return { x: broken.map(([time]) => clock(time)), y: broken.map(([, value]) => value) };
}

const tone = (line, i) => (line.faint ? "--faint" : `--line-${(line.tone ?? i) % TONES}`);

/**
 * `band` is the usual range, and `marks` are moments such as an onset. `own` turns off zooming.
 * With `wide`, lines that differ by orders of magnitude get a logarithmic axis.
 */
export function draw(target, chart) {
  const { lines, unit, range, band, marks = [], own, wide } = chart;
  if (!latest.has(target)) {
    // Plotly would take a swipe for a zoom, and the page could not be scrolled past the chart.
    target.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
    target.after(element("div", { className: "legend" }, valueTable(target)));
  }
  latest.set(target, chart);
  showLegend(target.nextElementSibling, chart);

  const colour = (name) => getComputedStyle(target).getPropertyValue(name).trim();
  const top = Math.max(0, ...lines.map((line) => Math.max(...line.y.map(Math.abs))));
  const least = Math.min(...lines.map((line) => Math.min(...line.y.filter((value) => value !== null))));
  const isLogarithmic = wide && least > 0 && top > 30 * least;
  const [size, name] = scale(top, unit);
  const ticks = decades(unit);
  const logarithmic = {
    type: "log", tickvals: ticks.map((value) => value / size), ticktext: ticks.map((value) => readable(value, unit)),
  };
  const edge = { mode: "lines", line: { width: 0 }, hoverinfo: "skip", connectgaps: true };
  const traces = [
    ...(band ? [
      { ...edge, ...points({ x: band.x, y: band.low }, size) },
      { ...edge, ...points({ x: band.x, y: band.high }, size), fill: "tonexty", fillcolor: colour("--band") },
    ] : []),
    ...lines.map((line, i) => ({
      ...points(line, size),
      name: asText(line.name),
      mode: line.y.filter((value) => value !== null).length < 30 ? "lines+markers" : "lines",
      line: { width: line.faint ? 1.2 : 1.6, color: colour(tone(line, i)), dash: line.faint ? "dot" : "solid" },
      marker: { size: 4 },
      hovertemplate: `%{y:,.3~r} ${name}`,
    })),
  ];
  const shown = marks.filter(({ x }) => range[0] <= x && x <= range[1]);
  const markColour = (mark) => colour(mark.alarm ? "--bad" : "--faint");
  const axis = { gridcolor: colour("--rule"), zerolinecolor: colour("--rule") };
  const layout = {
    // Every chart has the same margins, so that those above each other share one time axis.
    margin: { l: 62, r: 20, t: 6, b: 38 },
    font: { family: "system-ui, sans-serif", size: 11, color: colour("--faint") },
    paper_bgcolor: colour("--card"),
    plot_bgcolor: colour("--card"),
    hovermode: "x unified",
    hoverlabel: { font: { color: colour("--text") } },
    showlegend: false,
    xaxis: {
      ...axis, type: "date", range: range.map(clock), fixedrange: Boolean(own), showgrid: false,
      ticks: "outside", ticklen: 3, tickangle: 0, nticks: Math.max(3, Math.floor(target.clientWidth / 85)),
      hoverformat: "%-d %b %H:%M:%S",
      tickformatstops: [
        { dtickrange: [null, 59e3], value: "%H:%M:%S\n%-d %b" },
        { dtickrange: [59e3, DAY_MS - 1], value: "%H:%M\n%-d %b" },
        { dtickrange: [DAY_MS - 1, null], value: "%-d %b\n%Y" },
      ],
    },
    yaxis: { ...axis, rangemode: "tozero", ticksuffix: ` ${name}`, fixedrange: true, nticks: 5, ...(isLogarithmic && logarithmic) },
    shapes: shown.map((mark) => ({
      type: "line", x0: clock(mark.x), x1: clock(mark.x), yref: "paper", y0: 0, y1: 1,
      line: { width: 1.2, dash: "dash", color: markColour(mark) },
    })),
    annotations: shown.filter(({ label }) => label).map((mark, i) => ({
      text: asText(mark.label), x: clock(mark.x), yref: "paper", y: 1, yanchor: "top", yshift: -15 * (i % 3),
      xanchor: mark.x - range[0] > (range[1] - range[0]) / 4 ? "right" : "left",
      showarrow: false, bgcolor: colour("--card"), opacity: 0.9, font: { color: markColour(mark) },
    })),
  };
  const config = { displayModeBar: false, responsive: true, doubleClick: false, showAxisDragHandles: false };
  return Plotly.react(target, traces, layout, config);
}

/** The legend is ordinary text, which wraps however long a host's name is. */
function showLegend(legend, { lines, band }) {
  const entries = lines.map((line, i) => [line.name, tone(line, i)]);
  if (band) entries.push(["usual range", "--band"]);
  if (legend.dataset.entries === JSON.stringify(entries)) return;
  legend.dataset.entries = JSON.stringify(entries);
  legend.querySelectorAll(":scope > span").forEach((old) => old.remove());
  legend.prepend(...entries.map(([name, colour]) =>
    element("span", { style: `--colour: var(${colour})`, className: colour === "--band" ? "band" : "" }, name)));
}

/** The chart's values as a table, which is made when it is opened. */
function valueTable(target) {
  const holder = element("div", { className: "values", tabIndex: 0, role: "group", ariaLabel: "The chart's values" });
  const details = element("details", {}, element("summary", {}, "Values"), holder);
  details.addEventListener("toggle", () => {
    const { lines, unit } = latest.get(target);
    const values = lines.map(({ x, y }) => new Map(x.map((time, i) => [time, y[i]])));
    const times = [...new Set(lines.flatMap(({ x }) => x))].sort((a, b) => a - b);
    const row = (tag, texts) => element("tr", {}, ...texts.map((text) => element(tag, {}, text)));
    const cells = (time) => values.map((line) => (line.get(time) == null ? "" : readable(line.get(time), unit)));
    holder.replaceChildren(element("table", {},
      row("th", ["Time", ...lines.map(({ name }) => name)]),
      ...times.map((time) => row("td", [clock(time), ...cells(time)]))));
  });
  return details;
}
