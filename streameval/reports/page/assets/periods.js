// The charts over time, and the choice of a range of time.
"use strict";

{
  const { address, element, field, kinds, link, panelsIn, patch, timePanel } = streameval;
  const BESIDE = ["flag_rate", "class_rates", "volume"]; // the charts that stay beside a chosen metric

  const ONLY_HERE = "In a file, this choice narrows only these charts, and a range sets the extra errors. Replay with --from or --where for the rest.";

  const TIME = /^(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+ -]\d\d:\d\d)?)?)?)?$/;
  const ENDS = { from: "From", to: "Before" };

  // What the clocks show, counted as if that were UTC, and any offset. The first is NaN if it is no time.
  function partsOf(text) {
    const [, year, month = "01", day = "01", time = "00:00", offset = ""] = text.trim().match(TIME) ?? [];
    const clock = Date.parse(`${year}-${month}-${day}T${time}Z`);
    const isReal = new Date(clock).getUTCDate() === Number(day); // as 31 February is not
    return { clock: isReal ? clock : NaN, offset: offset.replace(" ", "+") };
  }

  // The moment in a parameter, or NaN. One without an offset is on the periods' clock.
  function momentOf(name, spans) {
    const { clock, offset } = partsOf(address.get(name) ?? "");
    if (!spans.length || Number.isNaN(clock)) return NaN;
    const near = spans.find(([, end]) => partsOf(end).clock > clock) ?? spans.at(-1);
    return clock + Date.parse(`1970-01-01T00:00${offset || partsOf(near[0]).offset || "Z"}`);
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

  // The first and the last start in a file's range, or a `fault` that keeps it from being shown.
  function rangeOf({ spans }) {
    const given = Object.keys(ENDS).filter((name) => address.get(name));
    const unread = given.find((name) => Number.isNaN(momentOf(name, spans)));
    if (!given.length || !spans.length) return {};
    if (unread) {
      const fault = `${ENDS[unread]} reads like 2026-02, 2026-02-14 or 2026-02-14 09:30, not "${address.get(unread)}"`;
      return { fault, unread };
    }
    const inside = within(spans, momentOf("from", spans), momentOf("to", spans));
    if (inside.length) return { range: [inside[0][0], inside.at(-1)[0]].map(Date.parse), size: inside.length };
    return { fault: `No whole period lies in this range. They run from ${spans[0][0]} to ${spans.at(-1)[1]}` };
  }

  const within = (spans, from, to) =>
    spans.filter(([start, end]) => !(Date.parse(start) < from || Date.parse(end) > to));

  // Each thing that the charts are narrowed by, as a link that undoes it, and then other ranges.
  function chips({ where = [], class: subject = null }, lead, { spans, finer = [] }) {
    const chip = (text, changes) =>
      link(changes, `${text} ×`, { class: "plain", "aria-label": `Remove ${text}`, "data-key": text });
    const onset = momentOf("onset", spans);
    const first = spans.find(([, end]) => Date.parse(end) > onset);
    const isRanged = address.get("from") || address.get("to");
    const since = (from, text) => link({ from, window: null }, text, { class: "plain" });
    return [
      ...where.map((one) => chip(one, { where: where.filter((other) => other !== one) })),
      subject !== null && chip(`class ${subject}`, { class: null, metric: null, limit: null }),
      Boolean(lead) && chip(`only ${address.get("metric")}`, { metric: null, limit: null }),
      isRanged ? link({ from: null, to: null }, "Any time", { class: "plain" }) : false,
      first && !isRanged ? since(first[0], "Since the onset") : false,
      ...finer.map(([text, from]) => since(from, text)),
    ];
  }

  // What the address asks for that a file's charts do not show.
  function shortfalls(data, shown, { fault, range, size }) {
    const { where = [], class: subject = null } = shown.view ?? {};
    const lacking = address.all("where").filter((one) => !where.includes(one));
    if (subject !== address.get("class")) lacking.push(`class ${address.get("class")}`);
    const isInside = (start) => Date.parse(start) >= range[0] && Date.parse(start) <= range[1];
    const drawn = range && shown.axis.starts.filter(isInside).length;
    return [
      fault && `${fault}. The charts show any time.`,
      lacking.length && `These charts are not narrowed to ${lacking.join(", ")}, since this file has no such charts.`,
      drawn < size && `This file has only ${drawn} of the ${size} periods in this range. Replay with --from for all.`,
      (shown !== data || range) && ONLY_HERE,
    ].filter(Boolean);
  }

  kinds.periods = (node) => {
    const hint = { placeholder: "2026-02-01 14:00", size: 22 };
    const ends = Object.entries(ENDS).map(([name, title]) => field(title, name, hint, "change"));
    const [links, grid] = [element("div", { class: "chips" }), element("div", { class: "pairs" })];
    const zone = element("span", { class: "note zone" });
    const showPanels = panelsIn(grid, timePanel);
    node.append(element("div", { class: "filters" }, ...ends.map((end) => end.node), zone, links), grid);

    return (data) => {
      const [isFile, shown] = ["parts" in data, partOf(data) ?? data];
      const ranged = isFile ? rangeOf(data) : {};
      for (const end of ends) {
        end.node.hidden = !data.is_timed;
        end.input.ariaInvalid = ranged.unread === end.input.name;
        end.show();
      }
      patch(zone, data.is_timed && data.zone);
      const lead = shown.panels.find(isChosen);
      patch(links, ...chips(shown.view ?? {}, lead, data));
      const beside = shown.panels.filter((chart) => chart !== lead && BESIDE.includes(chart.key));
      grid.classList.toggle("led", Boolean(lead));
      const onRange = data.is_timed ? (range) => narrowTo(range, data.spans) : undefined;
      const extras = { axis: shown.axis, range: ranged.range, onRange };
      const marks = (chart) => marksOf(chart, data.spans, shown.changes);
      showPanels(lead ? [lead, ...beside] : shown.panels, (chart) => ({ ...marks(chart), ...extras }));
      const cautions = [...shown.cautions, ...(isFile ? shortfalls(data, shown, ranged) : [])];
      return { title: shown.title, note: shown.note, cautions };
    };
  };

  Object.assign(streameval, { momentOf, within });
}
