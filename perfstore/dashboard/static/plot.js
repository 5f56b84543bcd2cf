// Draws lines over time with Plotly, in the page's colours and in readable units.

const COLOURS = ["#2a72d0", "#e08a1e", "#d1495b", "#2a9d8f", "#8c6bd0", "#7a8b2e", "#d467b0", "#8a6a4f"];
const BYTES = ["B", "KiB", "MiB", "GiB", "TiB"].map((name, power) => [1024 ** power, name]);
const LADDERS = {
  s: [[1e-9, "ns"], [1e-6, "us"], [1e-3, "ms"], [1, "s"]],
  B: BYTES,
  "B/s": BYTES.map(([size, name]) => [size, `${name}/s`]),
  ratio: [[0.01, "%"]],
};

/** The size and name of the multiple of `unit` that suits `value`. */
function scale(value, unit) {
  const ladder = LADDERS[unit] ?? [[1, ""]];
  return ladder.findLast(([size]) => Math.abs(value) >= size) ?? ladder[0];
}

export function readable(value, unit) {
  const [size, name] = scale(value, unit);
  const scaled = value / size;
  return `${Math.abs(scaled) >= 100 ? scaled.toFixed(0) : +scaled.toPrecision(3)} ${name}`.trim();
}

/** Plotly reads tags and templates in a label, and hosts choose what labels say. */
function asText(label) {
  return label.slice(0, 80).replace(/[&<>%]/g, (char) => `&#${char.charCodeAt(0)};`);
}

/** Break a line where its host was silent, instead of drawing across the gap. */
function withGaps(x, y) {
  const gaps = x.slice(1).map((time, i) => Date.parse(time) - Date.parse(x[i]));
  const usual = gaps.toSorted((a, b) => a - b)[gaps.length >> 1];
  const points = x.flatMap((time, i) =>
    gaps[i - 1] > 6 * usual ? [[time, null], [time, y[i]]] : [[time, y[i]]]);
  return { x: points.map(([time]) => time), y: points.map(([, value]) => value) };
}

/** `beside` is a line on an axis of its own; `marks` are {x, text} along the top. */
export function draw(element, { lines, unit, range, beside, marks }) {
  const colour = (name) => getComputedStyle(element).getPropertyValue(name).trim();
  const top = Math.max(0, ...lines.map((line) => Math.max(...line.y.map(Math.abs))));
  const [size, name] = scale(top, unit);
  const traces = lines.map((line, i) => ({
    ...withGaps(line.x, line.y.map((value) => value / size)),
    name: asText(line.name),
    mode: line.x.length < 30 ? "lines+markers" : "lines",
    line: { width: 1.5, color: COLOURS[i % COLOURS.length] },
    marker: { size: 4 },
    hovertemplate: `%{y:,.3~r} ${name}`,
  }));
  if (beside?.x.length) {
    traces.push({
      ...withGaps(beside.x, beside.y), name: asText(beside.name), yaxis: "y2", mode: "lines",
      fill: "tozeroy", fillcolor: "rgba(130, 140, 160, 0.16)", hovertemplate: "%{y:,.3~r}",
      line: { width: 0.5, color: "rgba(130, 140, 160, 0.5)" },
    });
  }
  if (marks?.length) {
    traces.push({
      x: marks.map((mark) => mark.x), y: marks.map(() => 0.96), yaxis: "y2", name: "records",
      text: marks.map((mark) => asText(mark.text)), hovertemplate: "%{text}", mode: "markers",
      marker: { symbol: "triangle-down", size: 9, color: colour("--bad") },
    });
  }
  const axis = { gridcolor: colour("--rule"), zerolinecolor: colour("--rule"), automargin: true };
  const layout = {
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { family: "system-ui, sans-serif", size: 11, color: colour("--faint") },
    paper_bgcolor: colour("--card"),
    plot_bgcolor: colour("--card"),
    hovermode: "x unified",
    uirevision: "kept",
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", maxheight: 0.3 },
    xaxis: { ...axis, type: "date", range: range ?? undefined, showgrid: false, nticks: 6, tickangle: 0 },
    yaxis: { ...axis, rangemode: "tozero", ticksuffix: ` ${name}`, fixedrange: true },
    yaxis2: {
      overlaying: "y", side: "right", rangemode: "tozero", showgrid: false, zeroline: false,
      automargin: true, fixedrange: true, tickmode: "auto", nticks: 4,
      ...(marks && { range: [0, 1], visible: false }),
    },
  };
  return Plotly.react(element, traces, layout, { displayModeBar: false, responsive: true });
}
