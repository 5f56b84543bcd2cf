// Values and times as the server writes them, and elements whose text stays text.

const BYTES = ["B", "KiB", "MiB", "GiB", "TiB"].map((name, power) => [1024 ** power, name]);
const LADDERS = {
  s: [[1e-9, "ns"], [1e-6, "us"], [1e-3, "ms"], [1, "s"], [60, "min"], [3600, "h"]],
  B: BYTES,
  "B/s": BYTES.map(([size, name]) => [size, `${name}/s`]),
  ratio: [[0.01, "%"]],
};

/** The size and name of the multiple of `unit` that suits `value`. */
export function scale(value, unit) {
  const ladder = LADDERS[unit] ?? [[1, ""]];
  return ladder.findLast(([size]) => (Math.abs(value) || 1) >= size) ?? ladder[0];
}

/** Round values about ten times apart, such as 10 s, 1 min and 10 min, for a logarithmic axis. */
export function decades(unit) {
  const sizes = (LADDERS[unit] ?? [[1, ""]]).map(([size]) => size);
  return sizes.flatMap((size, i) =>
    Array.from({ length: 24 }, (_, power) => size * 10 ** (i ? power : power - 12))
      .filter((value) => !(value * 2 > sizes[i + 1])));
}

export function readable(value, unit) {
  const [size, name] = scale(value, unit);
  const scaled = value / size;
  return `${Math.abs(scaled) >= 100 ? scaled.toFixed(0) : +scaled.toPrecision(3)} ${name}`.trim();
}

// Swedish writes a time as 2026-12-25 09:30:00, which is also how Plotly reads one.
const CLOCK = new Intl.DateTimeFormat("sv", {
  timeZone: document.documentElement.dataset.zone, dateStyle: "short", timeStyle: "medium",
});

/** Unix seconds as the time on a clock in the page's zone. */
export function clock(seconds) {
  return CLOCK.format(seconds * 1000);
}

/** The reverse of `clock`, in ISO 8601 and UTC. */
export function instant(time) {
  const asIfUtc = (text) => Date.parse(`${text.replace(" ", "T").padEnd(11, "T").padEnd(16, "00:00")}Z`) / 1000;
  const guess = asIfUtc(time);
  const seconds = guess - (asIfUtc(clock(guess)) - Math.floor(guess));
  return new Date(Math.floor(seconds) * 1000).toISOString().replace(".000", "");
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
