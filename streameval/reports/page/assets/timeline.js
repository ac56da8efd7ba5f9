// The charts over time. They are plain SVG, so that someone who was paged need not wait for Plotly.
"use strict";

{
  const { shape, themed } = streameval;
  const [INK, MUTED, GUIDE, GRID, ORANGE] = ["#1b2430", "#5b6675", "#98a2b0", "#eceff3", "#d55e00"];
  const SHADES = { pending: ["#e8c06a", 0.22], "no predictions": [GUIDE, 0.16] }; // by a period's state
  const FONT = "12px Inter, system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif";
  const [HEIGHT, FOOT, LINE] = [140, 40, 18]; // pixels: the plot, the labels under it, a row of the legend
  const FEW_POINTS = 45; // more get a band for their intervals, and no markers
  const DAY = 86400;
  const SECONDS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10800, 21600, 43200, DAY, 2 * DAY, 4 * DAY, 7 * DAY, 14 * DAY];
  const MONTHS = [1, 3, 6, 12, 24, 60, 120, 300, 600, 1200, 12000, 120000];
  const MARKERS = {
    circle: "m-3,0a3,3 0 1 0 6,0a3,3 0 1 0 -6,0",
    diamond: "m0,-5l5,5l-5,5l-5,-5z",
    cross: "m-4,-4l8,8m0,-8l-8,8",
    dash: "m-6,0h12",
  };

  const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });
  const widthOf = (text) => ruler.measureText(text).width;
  const linear = (from, to, least, most) => (value) => least + ((value - from) / (to - from)) * (most - least);
  const point = (x, y) => `${x.toFixed(1)},${y.toFixed(1)}`;
  const stroke = (d, colour, more) => shape("path", { d, fill: "none", stroke: themed(colour), ...more });
  const label = (text, x, y, anchor, colour = MUTED, more = {}) =>
    shape("text", { x, y, "text-anchor": anchor, fill: themed(colour), ...more }, text);

  function multiples(step, low, high) {
    const first = Math.ceil(low / step - 1e-9);
    return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, at) => (first + at) * step);
  }

  // Ticks are [value, text, a second line]. These are at most `most` + 1 round numbers.
  function numberTicks(low, high, most, { finest = 0, isShare = false } = {}) {
    const least = Math.max((high - low) / most, finest);
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
    const text = (value) => (isShare ? 100 * value : value).toLocaleString("en", { maximumSignificantDigits: 12 });
    return multiples(step, low, high).map((value) => [value, text(value + 0) + (isShare ? "%" : "")]);
  }

  // Round times on the periods' own clock, whose offset may change among them.
  function timeTicks(low, high, most, starts, xs) {
    const offsets = starts.map((start, at) => Date.parse(start.replace(/Z$|[+-]\d\d:\d\d$/, "Z")) - xs[at]);
    const offsetAt = (moment) => offsets[Math.max(xs.findLastIndex((x) => x <= moment), 0)];
    const [first, last] = [low, high].map((end) => new Date(end + offsetAt(end)));
    const least = (high - low) / 1000 / most;
    const step = SECONDS.find((seconds) => seconds >= least);
    const monthOf = (date) => 12 * date.getUTCFullYear() + date.getUTCMonth();
    const clocks = step
      ? multiples(1000 * step, first, last)
      : multiples(MONTHS.find((months) => 31 * DAY * months >= least), monthOf(first), monthOf(last)).map(
          (month) => new Date(0).setUTCFullYear(0, month),
        );
    let above;
    return clocks
      .filter((clock) => clock >= first)
      .map((clock) => {
        const [, day, month, year, time] = new Date(clock).toUTCString().split(" ");
        const date = `${month} ${Number(day)}`;
        const [text, wider] =
          step < DAY ? [time.slice(0, step < 60 ? 8 : 5), `${date}, ${year}`] : [step ? date : month, year];
        const moment = clock - offsetAt(clock - offsetAt(clock));
        return [moment, text, wider === above ? "" : (above = wider)];
      });
  }

  // Each period's place, the usual step between two, and ticks. A state may have periods of both kinds.
  function periodAxis(starts, end) {
    const isTimed = starts.every(isNaN);
    const isMixed = !isTimed && starts.some(isNaN);
    const xs = starts.map((start, at) => (isTimed ? Date.parse(start) : isMixed ? at + 1 : start));
    const steps = xs.slice(1).map((x, at) => x - xs[at]);
    const step = steps.length ? Math.min(...steps) : Date.parse(end) - xs[0] || 1;
    const stop = isTimed && end ? Math.max(Date.parse(end), xs.at(-1) + step) : xs.at(-1) + step;
    function ticks(low, high, most) {
      if (xs.length === 1) return [[xs[0], String(starts[0])]];
      return isTimed ? timeTicks(low, high, most, starts, xs) : numberTicks(low, high, most, { finest: 1 });
    }
    const middle = isTimed ? step / 2 : 0; // a period in time lies after its start, and its point halfway
    return { xs, step, stop, middle, ticks, title: isTimed ? "" : isMixed ? "Period" : "First row" };
  }

  // The runs of neighbouring places that have a value.
  function runsOf(places, values) {
    const runs = [[]];
    for (const at of places) values[at] === null ? runs.push([]) : runs.at(-1).push(at);
    return runs.filter((run) => run.length);
  }

  // Here `x` takes a period's place in the chart, and `y` a value.
  function bars({ values, bases, colour }, { places, edges, y, stride, isFew }) {
    const margin = isFew ? stride / 10 : 0;
    const bar = (at) => {
      const [[left, right], foot] = [edges(at), y(bases?.[at] ?? 0)];
      return `M${point(left + margin, foot)}V${y(values[at] ?? 0).toFixed(1)}H${(right - margin).toFixed(1)}V${foot}z`;
    };
    return [shape("path", { class: "bars", d: places.map(bar).join(""), fill: themed(colour) })];
  }

  // A series that `is_stacked` stands on the one before it.
  function stacked(series) {
    let below;
    return series.map((one) => {
      const bases = one.is_stacked && below.values;
      return (below = bases ? { ...one, bases, values: one.values.map((value, at) => value + bases[at]) } : one);
    });
  }

  // A shade behind each stretch of periods in some state, which it names if it has the room.
  function shades(states, { places, edges }, top) {
    const marked = (state) => states.map((one) => (one === state ? state : null));
    return Object.entries(SHADES).flatMap(([state, [colour, opacity]]) =>
      runsOf(places, marked(state)).flatMap((run) => {
        const [left, right] = [edges(run[0])[0], edges(run.at(-1))[1]];
        const box = { x: left, y: top, width: right - left, height: HEIGHT, fill: themed(colour), opacity };
        const hasRoom = right - left > widthOf(state) + 8;
        return [
          shape("rect", { class: "shade", "data-state": state, ...box }),
          hasRoom && label(state, (left + right) / 2, top + 11, "middle"),
        ];
      }),
    );
  }

  function intervals({ lows, highs, colour, look }, { places, x, y, isFew }, hatching) {
    const along = (run, ends) => run.map((at) => point(x(at), y(ends[at])));
    const runs = runsOf(places, lows);
    const hasBars = (run) => run.length === 1 || (isFew && look !== "estimate");
    const d = runs.filter((run) => !hasBars(run)).map((run) => `M${along(run, lows)} ${along(run, highs).reverse()}z`);
    const upright = (at) => `M${along([at], lows)} ${along([at], highs)}`;
    const pen = { class: "interval", "stroke-width": 2, opacity: 0.45 };
    return [
      shape("path", { class: "band", d: d.join(""), fill: themed(colour), opacity: 0.18 }),
      look === "estimate" && shape("path", { class: "hatched", d: d.join(""), fill: `url(#${hatching})` }),
      ...runs.filter(hasBars).flat().map((at) => stroke(upright(at), colour, pen)),
    ];
  }

  // An estimate that is `refuted` is withheld, so its cross goes on the measured value.
  function line({ values, colour, look, ...marked }, { places, x, y, isFew, refuted }) {
    const [thin, open] = [marked.thin, marked.open].map((some) => new Set(some));
    const [runs, isEstimate] = [runsOf(places, values), look === "estimate"];
    const at = (place) => point(x(place), y(values[place]));
    // A line cannot show a value between two gaps, so that one needs a marker.
    function marker(place, isAlone) {
      const special = refuted.has(place) && !isEstimate ? "cross" : thin.has(place) && "diamond";
      const isPlain = isAlone || open.has(place) || (isFew && !isEstimate);
      const name = special || (isPlain && (isEstimate ? "dash" : "circle"));
      const fill = themed(open.has(place) ? "white" : colour);
      return name && stroke(`M${at(place)}${MARKERS[name]}`, colour, { class: `point ${name}`, fill });
    }
    const pen = { "stroke-width": isFew && !isEstimate ? 2 : 1.25, "stroke-dasharray": isEstimate && "7 5" };
    return [
      stroke(runs.map((run) => `M${run.map(at)}`).join(""), colour, { class: `line ${look}`, ...pen }),
      ...runs.flatMap((run) => run.map((place) => marker(place, run.length === 1))),
    ];
  }

  // What is measured lies over its estimate.
  const byLayer = (a, b) => (a.look === "measured") - (b.look === "measured");

  // The names of several series, in as many rows as they need.
  function legendOf(series, width) {
    let [x, y] = [0, LINE / 2];
    const nodes = series.flatMap(({ name, colour, look }) => {
      const size = 40 + widthOf(name);
      if (x && x + size > width) [x, y] = [0, y + LINE];
      const pen = { "stroke-width": look === "bars" ? 9 : 2, "stroke-dasharray": look === "estimate" && "7 5" };
      const left = (x += size) - size;
      return [stroke(`M${left},${y}h19`, colour, pen), label(name, left + 25, y + 4, "start", MUTED, { class: "legend" })];
    });
    return series.length > 1 ? [nodes, y + LINE] : [[], 6];
  }

  // It spans the values in sight with their intervals, and the lines to compare them with.
  function valueRange(chart, places, limits) {
    const lists = chart.series.flatMap(({ values, lows = [], highs = [] }) => [values, lows, highs]);
    const found = lists.flatMap((list) => places.map((at) => list[at]));
    const known = [...found, chart.level, chart.most, ...limits].filter(Number.isFinite);
    const [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
    if (chart.series[0].look === "bars") return [0, 1.03 * (high || 1)];
    const margin = high - low > 1e-9 ? (high - low) / 10 : Math.abs(high) / 10 || 0.1;
    return [low - margin, high + 1.5 * margin]; // with room for the name of a shade
  }

  // The picture, and where it has each period. A `range` has the first and the last one to show.
  function drawing(given, { axis, uprights, limit, range }, width) {
    const chart = { ...given, series: stacked(given.series) };
    const { xs, step, stop, middle, ticks, title } = periodAxis(axis.starts, axis.end);
    const [first, last] = range ?? [xs[0], stop - step];
    const [from, to] = [first + middle - 0.6 * step, last + middle + 0.6 * step];
    const places = [...xs.keys()].filter((at) => xs[at] >= first && xs[at] <= last);
    const limits = [...new Set([...(chart.limits ?? []), limit])].filter(Number.isFinite);
    const [low, high] = valueRange(chart, places, limits);
    const finest = chart.unit === "count" ? 1 : 0;
    const levels = numberTicks(low, high, 5, { finest, isShare: chart.unit === "share" });

    const [legend, top] = legendOf(chart.series, width);
    const [left, right, foot] = [10 + Math.max(0, ...levels.map(([, text]) => widthOf(text))), width - 6, top + HEIGHT];
    const [across, y] = [linear(from, to, left, right), linear(low, high, foot, top)];
    const x = (at) => across(xs[at] + middle);
    const edges = (at) => [xs[at], xs[at + 1] ?? stop].map((edge) => Math.min(across(edge + middle - step / 2), right));
    const stride = across(from + step) - left;
    const refuted = new Set(chart.series.flatMap((one) => one.refuted ?? []));
    const scales = { places, x, y, edges, stride, refuted, isFew: places.length <= FEW_POINTS };
    const rule = (value, colour, more) => stroke(`M${point(left, y(value))}H${right}`, colour, more);
    const [dotted, dashed] = [{ "stroke-dasharray": "2 3" }, { "stroke-dasharray": "8 6", "stroke-width": 1.5 }];
    const halo = { class: "annotation", stroke: themed("white"), "stroke-width": 3, "paint-order": "stroke" };

    let taken = -Infinity; // so that no second line runs into the one before
    function tick([value, text, wider]) {
      const centre = (words) => Math.min(Math.max(across(value), widthOf(words) / 2), width - widthOf(words) / 2);
      const start = wider && Math.max(centre(wider) - widthOf(wider) / 2, taken);
      if (wider) taken = start + widthOf(wider) + 8;
      return [label(text, centre(text), foot + 17, "middle"), Boolean(wider) && label(wider, start, foot + 33, "start")];
    }

    function upright({ x: moment, text, isOnset }) {
      const [at, colour] = [across(moment), isOnset ? INK : MUTED];
      const [side, anchor] = at - widthOf(text) > left + 4 ? [-4, "end"] : [4, "start"];
      return [
        stroke(`M${point(at, top)}V${foot}`, colour, isOnset ? dashed : dotted),
        Boolean(text) && label(text, at + side, isOnset ? foot - 12 : top + 10, anchor, colour, halo),
      ];
    }

    const measured = chart.series.find((one) => one.look === "measured");
    const states = axis.states.map((state) => (state === "pending" && !chart.needs_labels ? "" : state));
    const isMissing = (at) => measured?.values[at] === null && states[at] !== "pending";
    const missing = places.filter(isMissing).map((at) => `M${point(x(at), foot)}v-7`);
    // The limit's name goes on the side of its line where the first values are not.
    const opening = places.map((at) => measured?.values[at]).find(Number.isFinite);
    const isUnder = opening > limit && y(limit) + 14 < foot + 6;
    const hatching = `hatching-${chart.key.replace(/\W/g, "-")}`;
    const pattern = { id: hatching, width: 5, height: 5, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
    const svg = shape(
      "svg",
      { width, height: foot + FOOT, style: `font: ${FONT}; background: ${themed("white")}` },
      shape("pattern", pattern, stroke("M1,0v5", chart.series.at(-1).colour, { opacity: 0.5 })),
      ...legend,
      ...shades(states, scales, top),
      ...levels.flatMap(([value, text]) => [rule(value, GRID), label(text, left - 6, y(value) + 4, "end")]),
      shape("g", { class: "ticks" }, ...ticks(from, to, (right - left) / 75).flatMap(tick)),
      Boolean(title) && label(title, (left + right) / 2, foot + 35, "middle"),
      Number.isFinite(chart.level) && rule(chart.level, GUIDE, dotted),
      ...limits.map((value) => rule(value, ORANGE, { class: "limit", ...dashed })),
      ...chart.series.flatMap((one) => (one.lows ? intervals(one, scales, hatching) : [])),
      ...chart.series.toSorted(byLayer).flatMap((one) => (one.look === "bars" ? bars : line)(one, scales)),
      stroke(missing.join(""), MUTED, { class: "missing", "stroke-width": 1.5 }),
      limit !== undefined && label(`limit ${limit}`, left + 4, y(limit) + (isUnder ? 14 : -5), "start", ORANGE, halo),
      ...uprights.filter((one) => !title && one.x >= from && one.x <= to).flatMap(upright),
    );
    return { ...scales, svg, top, height: HEIGHT, valueAt: linear(left, right, from - middle, to - middle) };
  }

  streameval.timeDrawing = drawing;
}
