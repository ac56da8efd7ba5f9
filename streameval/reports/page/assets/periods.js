// The charts over time, and the choice of a range of time.
"use strict";

{
  const { address, element, field, kinds, link, panelsIn, patch, timePanel } = streameval;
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
      const extent = { axis: shown.axis, range: rangeOf(data), onRange };
      showPanels(charts, (chart) => ({ ...marksOf(chart, spans, shown.changes), ...extent }));
      const isNarrowed = shown !== data || extent.range;
      const cautions = [...shown.cautions, ...(isNarrowed ? [ONLY_HERE] : [])];
      return { title: shown.title, note: shown.note, cautions };
    };
  };

  Object.assign(streameval, { momentOf, within });
}
