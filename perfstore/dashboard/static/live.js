// The live page. It asks the store once a second, and says so as soon as no answer comes.

import { clock, element, readable } from "./format.js";
import { draw } from "./plot.js";

const MAX_RECORDS = 200;
const MAX_LINES = 8;
const MAX_TROUBLES = 20;
const MAX_POINTS = 2000;
const PAUSE_MS = 1000;
const STALE_MS = 4000;
const TIMEOUT_MS = 60000;
/** A line breaks where its node gave no value for this long. */
const OUTAGE_SECONDS = 5;
/** An agent connects again within 30 s of the store's start. */
const RECONNECT_SECONDS = 45;
/** For these metrics, the lowest values are the ones that need attention. */
const LOW_IS_BAD = /free$|available$/;
const STATUSES = { down: "its agent is not connected", pending: "it has not answered" };

const byId = (id) => document.getElementById(id);
const { updates, metric, seconds, links, local } = byId("live").dataset;
const lines = new Map();
/** The nodes whose stored samples have been asked for, and every node seen since the page opened. */
const [recalled, seen] = [new Set(), new Set()];
let [cursor, heard, wanted, isCaughtUp] = ["", performance.now(), [], false];
let isPaused = false;


/** Text is only replaced when it changes, so that a reader's selection lasts. */
function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function showState(text, tone) {
  setText("state", text);
  byId("state").className = `badge ${tone}`;
}

function showAnswer(text, tone, troubles = []) {
  setText("nodes", text);
  byId("answer").className = `answer ${tone}`;
  if (byId("troubles").dataset.shown === JSON.stringify(troubles)) return;
  byId("troubles").dataset.shown = JSON.stringify(troubles);
  const items = troubles.slice(0, MAX_TROUBLES).map(([node, why]) =>
    element("li", {}, link("/host", { name: node }, node), `: ${why.slice(0, 300)}`));
  if (troubles.length > MAX_TROUBLES) items.push(element("li", {}, `and ${troubles.length - MAX_TROUBLES} more`));
  byId("troubles").replaceChildren(...items);
}

function showStale(state, tone, cause) {
  showState(state, tone);
  const time = clock((Date.now() - performance.now() + heard) / 1000).slice(11);
  showAnswer(`${cause} What is shown is from ${time}, and the nodes' state is not known.`, tone);
  document.body.classList.add("stale");
}

function link(path, params, text) {
  const query = new URLSearchParams(links);
  for (const [name, value] of Object.entries(params)) query.set(name, value.slice(0, 500));
  return element("a", { href: `${path}?${query}` }, text.slice(0, 80));
}

function showNodes({ nodes, all_nodes, uptime }) {
  const states = Object.entries(nodes);
  const gone = [...seen].filter((node) => !Object.hasOwn(nodes, node));
  const troubles = [
    ...states
      .map(([node, { status, error, age }]) => [node, error ?? (status === "pending" && age === null && !seen.has(node) ? null : STATUSES[status])])
      .filter(([, why]) => why),
    ...gone.map((node) => [node, "it has not connected since the store started again"]),
  ];
  states.forEach(([node]) => seen.add(node));
  const count = (wanted) => states.filter(([, { status }]) => status === wanted).length;
  const [answering, without, all] = [count("ok"), count("unsupported"), states.length + gone.length];
  if (all) {
    const rest = without ? `; ${without} ${without === 1 ? "has" : "have"} no ${metric} to measure` : "";
    const tone = troubles.length ? "bad" : answering && answering + without === all ? "good" : "plain";
    showAnswer(`${answering} of ${all} ${all === 1 ? "node answers" : "nodes answer"}${rest}`, tone, troubles);
  } else if (local) {
    showAnswer("This host's records show as they are written. Live samples of nodes need a central store.", "plain");
  } else if (all_nodes) {
    showAnswer(`The filter leaves out all of the ${all_nodes} nodes.`, "plain");
  } else if (uptime < RECONNECT_SECONDS) {
    showAnswer("The store has just started, and no node has connected yet. That takes up to 30 s.", "plain");
  } else {
    showAnswer("No node is connected. A node connects when it runs perforator agent.", "warn");
  }
}

function lineOf(node, params) {
  const name = [node, ...Object.keys(params).sort().reverse().map((key) => params[key])].join(" ");
  // Stored samples are five minutes apart, or a step of a long period.
  const longestGap = Math.max(660, seconds / 40);
  if (!lines.has(name)) lines.set(name, { name, node, x: [], y: [], longestGap, breaks: [] });
  return lines.get(name);
}

function showLines({ nodes, history, now, unit }) {
  const isDrawn = ({ params }) => !params.period || params.period === "1m";
  for (const stored of history.filter(isDrawn)) {
    const line = lineOf(stored.host, stored.params);
    const earlier = stored.x.filter((time) => !(time >= line.x[0])).length;
    line.x.unshift(...stored.x.slice(0, earlier));
    line.y.unshift(...stored.y.slice(0, earlier));
  }
  const current = Object.entries(nodes).flatMap(([node, { instances }]) =>
    instances.filter(isDrawn).map(({ params, value }) => {
      const line = lineOf(node, params);
      if (now - line.heard > OUTAGE_SECONDS) line.breaks.push(now - OUTAGE_SECONDS / 2);
      line.heard = now;
      if (now - line.x.at(-2) < seconds / MAX_POINTS) line.x.pop(), line.y.pop();
      line.x.push(now), line.y.push(value);
      return line;
    }));
  for (const [name, { x, y }] of lines) {
    while (x[1] < now - seconds) x.shift(), y.shift();
    if (x.at(-1) < now - seconds) lines.delete(name);
  }
  // A node that no longer answers keeps its line only while there is room.
  const order = (a, b) => (b.y.at(-1) - a.y.at(-1)) * (LOW_IS_BAD.test(metric) ? -1 : 1);
  const shown = [...new Set([...current.sort(order), ...lines.values()])].slice(0, MAX_LINES);
  shown.sort((a, b) => a.name.localeCompare(b.name));
  const which = LOW_IS_BAD.test(metric) ? "lowest" : "highest";
  setText("drawn", current.length > MAX_LINES ? `the ${MAX_LINES} ${which} of ${current.length}` : "");
  wanted = [...new Set(shown.map(({ node }) => node))].filter((node) => !recalled.has(node));
  const values = shown.map(({ name, y }) => `${name} is ${readable(y.at(-1), unit)}.`);
  byId("live").ariaLabel = `A chart of ${metric}. ${values.join(" ") || "No node has answered yet."}`;
  draw(byId("live"), { lines: shown, unit, range: [now - seconds, now], own: true });
}

function row({ time, host, system, metric, value, unit, params, called, meaning = "" }) {
  const cell = (className, ...children) => element("td", { className }, ...children);
  const shown = Object.entries(params).slice(0, 20).flatMap(([key, text]) => [
    element("span", {}, element("i", {}, key.slice(0, 80)), " ",
      key === "jobid" ? link("/job", { id: text, host }, text) : text.slice(0, 300)),
    " ",
  ]);
  const made = element("tr", {},
    cell("time", clock(Date.parse(time) / 1000)),
    cell("", link("/host", { name: host }, host)),
    cell("wide", system.slice(0, 80)),
    cell("metric", Object.assign(link("/metric", { name: metric, system }, called ?? metric), { title: meaning })),
    cell("number", readable(value, unit)),
    cell("params", ...shown));
  made.dataset.time = time;
  return made;
}

/** New rows go in among the old ones, which stay as they are. */
function showRecords({ records, missed, anew }) {
  const body = byId("events").querySelector("tbody");
  if (anew) body.replaceChildren();
  for (const record of records) {
    body.insertBefore(row(record), [...body.rows].find(({ dataset }) => dataset.time <= record.time) ?? null);
  }
  while (body.rows.length > MAX_RECORDS) body.lastElementChild.remove();
  byId("events").hidden = !body.rows.length;
  byId("quiet").hidden = body.rows.length > 0;
  const delay = "A node that runs perforator agent sends one within a second or two; other hosts publish every 15 minutes.";
  const why = byId("quiet").dataset.guesses || (local ? "" : delay);
  setText("quiet", isCaughtUp ? `No record matches yet. ${why}` : "Reading the stored records.");
  for (const { message } of missed) Object.assign(byId("missed"), { textContent: message, hidden: false });
}

async function update() {
  const [query, asked] = [new URLSearchParams({ cursor }), wanted];
  asked.forEach((node) => query.append("history", node));
  const response = await fetch(`${updates}&${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  const answer = await response.json();
  if (response.status === 503) return showStale("waiting", "warn", `The store cannot answer yet: ${answer.error}.`);
  if (!response.ok) return showStale("refused", "bad", `The store refused: ${answer.error}.`);
  asked.forEach((node) => recalled.add(node));
  [cursor, heard, isCaughtUp] = [answer.cursor, performance.now(), answer.caught_up];
  document.body.classList.remove("stale");
  showState(isCaughtUp ? "live" : "catching up", isCaughtUp ? "good" : "plain");
  showNodes(answer);
  if (!local) showLines(answer);
  showRecords(answer);
}

byId("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  setText("pause", isPaused ? "Resume" : "Pause");
});

for (;;) {
  if (isPaused) {
    showStale("paused", "plain", "The page is paused.");
  } else {
    const lost = () => showStale("no connection", "bad", "The store does not answer.");
    const watchdog = setTimeout(lost, STALE_MS - PAUSE_MS);
    await update().catch(lost);
    clearTimeout(watchdog);
  }
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
}
