// The live page. EventSource resumes by itself after a lost connection, from the last record's id.

import { draw, readable } from "./plot.js";

const MOST_RECORDS = 200;
const MOST_LINES = 8;
const WINDOW_MS = 10 * 60 * 1000;

const byId = (id) => document.getElementById(id);
const stream = new EventSource(byId("live").dataset.stream);
const lines = new Map();
let records = [];
let unit = "count";
let stale = true;

function showState(text, kind) {
  Object.assign(byId("state"), { textContent: text, className: `badge ${kind}` });
}

function on(event, handle) {
  stream.addEventListener(event, ({ data }) => {
    handle(JSON.parse(data));
    stale = true;
  });
}

on("caught-up", () => showState("live", "good"));
on("missed", ({ message }) => Object.assign(byId("missed"), { textContent: message, hidden: false }));
on("record", (record) => {
  records = [record, ...records].sort((a, b) => b.time.localeCompare(a.time)).slice(0, MOST_RECORDS);
});
on("sample", (sample) => {
  unit = sample.unit ?? unit;
  const nodes = Object.entries(sample.nodes);
  for (const [node, { instances }] of nodes) {
    for (const { params, value } of instances ?? []) {
      if (params.period && params.period !== "1m") continue;
      const name = [node, ...Object.values(params)].join(" ");
      if (!lines.has(name)) lines.set(name, { name, x: [], y: [] });
      lines.get(name).x.push(sample.time);
      lines.get(name).y.push(value);
    }
  }
  for (const [name, { x, y }] of lines) {
    while (Date.parse(x[0]) < Date.parse(sample.time) - WINDOW_MS) x.shift(), y.shift();
    if (!x.length) lines.delete(name);
  }
  const answering = nodes.filter(([, { status }]) => status === "ok").length;
  byId("nodes").textContent = !nodes.length
    ? "no node is connected; run perforator agent on them"
    : `${answering} of ${nodes.length} nodes answer` +
      (lines.size > MOST_LINES ? `; the ${MOST_LINES} highest are drawn` : "");
});
stream.onerror = () =>
  stream.readyState === EventSource.CLOSED
    ? showState("the store refused the watch; reload to try again", "bad")
    : showState("reconnecting", "warn");

function row(record) {
  const tr = document.createElement("tr");
  const params = Object.entries(record.params).map(([key, text]) => `${key}=${text}`).join("; ");
  for (const [textContent, className] of [
    [record.time.slice(0, 19).replace("T", " "), "time"],
    [record.host, ""],
    [record.system, ""],
    [record.metric.slice(0, 80), ""],
    [readable(record.value, record.unit), "number"],
    [params.slice(0, 300), "params"],
  ]) {
    Object.assign(tr.insertCell(), { textContent, className });
  }
  return tr;
}

// On a timer, so that a burst of records costs one drawing.
setInterval(() => {
  if (!stale) return;
  stale = false;
  byId("quiet").hidden = records.length > 0;
  byId("events").hidden = records.length === 0;
  byId("events").querySelector("tbody").replaceChildren(...records.map(row));
  const highest = [...lines.values()].sort((a, b) => b.y.at(-1) - a.y.at(-1)).slice(0, MOST_LINES);
  const marks = records
    .filter(({ time }) => Date.parse(time) > Date.now() - WINDOW_MS)
    .map((r) => ({ x: r.time, text: `${r.host} ${r.metric} ${readable(r.value, r.unit)}` }));
  const quiet = !highest.length && !marks.length;
  draw(byId("live"), {
    // Copies, because Plotly redraws only the arrays that are new objects.
    lines: highest.map((line) => structuredClone(line)).sort((a, b) => a.name.localeCompare(b.name)),
    range: quiet ? [Date.now() - WINDOW_MS, Date.now()].map((ms) => new Date(ms).toISOString()) : null,
    unit,
    marks,
  });
}, 250);
