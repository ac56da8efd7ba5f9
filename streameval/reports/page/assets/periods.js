// The charts over time, the range of time, and the segments that account for its extra errors.
"use strict";

{
  const { address, element, field, kinds, link, nameOf, panelsIn, patch, table, timePanel } = streameval;
  const ENOUGH = 30; // so many earlier cases tell a segment's own error rate
  const MOST_CAUSES = 10;
  const BESIDE = ["flag_rate", "class_rates", "volume"]; // the charts that stay beside a chosen metric

  const ONLY_HERE = "In a file, this choice narrows only these charts, and a range sets the extra errors. Replay with --from or --where for the rest.";

  const offsetOf = (text) => text.match(/Z$|[+-]\d\d:\d\d$/)?.[0] ?? "";
  const clockOf = (text) => Date.parse(`${text.replace(" ", "T").replace(/Z$|[+-]\d\d:\d\d$/, "")}Z`);
  const withTime = (text) => (text.length <= 10 ? `${text}T00:00` : text.replace(" ", "T"));

  // The moment in a parameter, or NaN. One without an offset is on the periods' clock.
  function momentOf(name, spans) {
    const text = withTime(address.get(name) ?? "");
    const near = spans.find(([, end]) => clockOf(end) > clockOf(text)) ?? spans.at(-1);
    return near && address.get(name) ? Date.parse(offsetOf(text) ? text : text + offsetOf(near[0])) : NaN;
  }

  const isChosen = (chart) => [chart.key, `estimated_${chart.key}`].includes(address.get("metric"));

  // Any changes of settings, and the limit and the onset of the alert that the address is about.
  function marksOf(chart, spans, changes) {
    const [limit, onset] = [parseFloat(address.get("limit")), momentOf("onset", spans)];
    const uprights = changes.map(([time, text]) => ({ x: Date.parse(time), text }));
    if (onset >= Date.parse(spans[0]?.[0])) {
      uprights.push({ x: onset, text: !address.get("metric") || isChosen(chart) ? "onset" : "", isOnset: true });
    }
    return { uprights, limit: isChosen(chart) && Number.isFinite(limit) ? limit : undefined };
  }

  function narrowTo([low, high], spans) {
    const inside = spans.filter(([start]) => Date.parse(start) >= low && Date.parse(start) <= high);
    if (inside.length) address.go({ from: inside[0][0], to: inside.at(-1)[1], window: null });
  }

  // A file has the charts of its segments and classes inside it, and zooms in on a range.
  function partOf(data) {
    const matches = ([name, values]) => String([values].flat()) === String(address.all(name));
    return data.parts?.find((part) => Object.entries(part.view).every(matches));
  }

  function rangeOf(data) {
    if (!data.parts || !(address.get("from") || address.get("to"))) return undefined;
    const inside = within(data.spans, momentOf("from", data.spans), momentOf("to", data.spans));
    if (!inside.length) return undefined;
    return [inside[0][0], inside.at(-1)[0]].map(Date.parse);
  }

  const within = (spans, from, to) =>
    spans.filter(([start, end]) => !(Date.parse(start) < from || Date.parse(end) > to));

  // Each thing that the address narrows the view by, as a link that undoes it.
  function chips(spans) {
    const chip = (text, changes) =>
      link(changes, `${text} ×`, { class: "plain", "aria-label": `Remove ${text}`, "data-key": text });
    const where = address.all("where");
    const onset = momentOf("onset", spans);
    const first = spans.find(([, end]) => Date.parse(end) > onset);
    const isRanged = address.get("from") || address.get("to");
    return [
      ...where.map((one) => chip(one, { where: where.filter((other) => other !== one) })),
      address.get("class") !== null && chip(`class ${address.get("class")}`, { class: null, metric: null, limit: null }),
      address.get("metric") !== null &&
        chip(`only ${address.get("metric")}`, { metric: null, limit: null }),
      isRanged ? link({ from: null, to: null }, "Any time", { class: "plain" }) : false,
      first && !isRanged ? link({ from: first[0], window: null }, "Since the onset", { class: "plain" }) : false,
    ];
  }

  kinds.periods = (node) => {
    const hint = { placeholder: "2026-02-01 14:00", size: 22 };
    const ends = [field("From", "from", hint, "change"), field("Before", "to", hint, "change")];
    const [links, grid] = [element("div", { class: "chips" }), element("div", { class: "pairs" })];
    const showPanels = panelsIn(grid, timePanel);
    node.append(element("div", { class: "filters" }, ...ends.map((end) => end.node), links), grid);

    return (data) => {
      const { spans } = data;
      const shown = partOf(data) ?? data;
      for (const end of ends) {
        end.node.hidden = !data.is_timed;
        end.show();
      }
      patch(links, ...chips(spans));
      const lead = shown.panels.find(isChosen);
      const beside = shown.panels.filter((chart) => chart !== lead && BESIDE.includes(chart.key));
      const charts = lead ? [lead, ...beside] : shown.panels;
      grid.classList.toggle("led", Boolean(lead));
      const onRange = data.is_timed ? (range) => narrowTo(range, spans) : undefined;
      const extent = { range: rangeOf(data), end: Date.parse(spans.at(-1)?.[1]), onRange };
      showPanels(charts, (chart) => ({ ...marksOf(chart, spans, shown.changes), ...extent }));
      const isNarrowed = shown !== data || extent.range;
      const cautions = [...shown.cautions, ...(isNarrowed ? [ONLY_HERE] : [])];
      return { title: shown.title, note: shown.note, cautions };
    };
  };

  // By the place of each segment, its errors and cases in some spans.
  function summed(spans, size) {
    const sums = Array.from({ length: size }, () => ({ errors: 0, cases: 0 }));
    for (const [place, errors, cases] of spans.flatMap((span) => span[2])) {
      sums[place].errors += errors;
      sums[place].cases += cases;
    }
    return sums;
  }

  kinds.causes = (node) => (data) => {
    const { spans, segments } = data;
    const edge = address.get("from") ? "from" : "onset";
    const [from, to] = [momentOf(edge, spans), momentOf("to", spans)];
    if (Number.isNaN(from) && !data.is_split) return { hidden: true };
    // A server sends just the two sums, and a file has every period.
    const isEarlier = ([start, end]) => (edge === "from" ? Date.parse(start) < from : Date.parse(end) <= from);
    const earlier = data.is_split ? spans.slice(0, 1) : spans.filter(isEarlier);
    const later = within(spans.slice(earlier.length), NaN, to);
    const [before, now] = [earlier, later].map((some) => summed(some, segments.length));
    const total = (rows, key) => rows.reduce((sum, row) => sum + row[key], 0);
    const pooled = total(before, "errors") / total(before, "cases");
    const rows = segments
      .map((segment, place) => {
        const isOwn = before[place].cases >= ENOUGH;
        const rate = isOwn ? before[place].errors / before[place].cases : pooled;
        return { segment, isOwn, rate, ...now[place], extra: now[place].errors - rate * now[place].cases };
      })
      .filter((row) => row.extra >= 0.5)
      .sort((a, b) => b.extra - a.extra);

    const noted = (text) => ({ note: data.note ? `${data.note} ${text}` : text });
    const since = edge === "from" ? "in this range" : "from the onset's period on";
    if (!rows.length) {
      patch(node);
      const why = Number.isNaN(pooled) ? "there are no earlier labels to compare with" : "no segment has any";
      return noted(`None ${since}: ${why}.`);
    }
    const count = (value) => Math.round(value).toLocaleString("en");
    const percent = (share) => `${(100 * share).toFixed(1)}%`;
    const all = total(rows, "extra");
    const cells = rows.slice(0, MOST_CAUSES).map((row) => [
      nameOf(row.segment),
      [`+${count(row.extra)}`, `${percent(row.extra / all)} of all`],
      [percent(row.errors / row.cases), `${count(row.errors)} of ${count(row.cases)}`],
      [percent(row.rate), row.isOwn ? "its own" : "of all segments"],
    ]);
    const header = ["Segment", "Extra errors", "Error rate", "Before"];
    patch(node, table({ header, rows: cells, align: "<>>>" }, (at) => ({ "data-key": rows[at].segment.name })));
    const cut = rows.length > MOST_CAUSES ? ` These are the first ${MOST_CAUSES} of ${count(rows.length)}.` : "";
    return noted(`${data.errors} ${since}, beyond those that the earlier rate would give.${cut}`);
  };
}
