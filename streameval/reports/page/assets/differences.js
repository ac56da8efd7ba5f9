// Differences between two models: a table in which each row also draws its interval against zero.
"use strict";

{
  const { choice, element, intervalMarks, kinds, nameOf, paging, patch, table } = streameval;
  const VERDICTS = ["worse", "better", "undecided"];

  // Those with a verdict come first, each by how far its interval is from zero.
  function ranked(rows, place) {
    const order = ({ cells }) => VERDICTS.indexOf(cells[place][4]);
    const margin = ({ cells }) => (cells[place][6] === null ? -Number.MAX_VALUE : Math.max(cells[place][6], -cells[place][7]));
    return [...rows].sort((a, b) => order(a) - order(b) || margin(b) - margin(a));
  }

  function tally(rows, place) {
    const count = (verdict) => rows.filter(({ cells }) => cells[place][4] === verdict).length.toLocaleString("en");
    return `The candidate is better in ${count("better")} and worse in ${count("worse")}; ${count("undecided")} undecided.`;
  }

  function intervalTable(header, rows, place) {
    const marks = intervalMarks(rows.map((row) => row.cells[place].slice(5)), 0);
    const lines = rows.map(({ name: [name, note], view, extra, cells }, at) => {
      const [baseline, candidate, diff, doubt, verdict] = cells[place];
      return [[nameOf({ name, view }), note], baseline, candidate, [diff, doubt], marks[at], extra, verdict];
    });
    const attributesOf = (at) => ({ class: rows[at].cells[place][4], "data-key": rows[at].name[0] });
    const titles = [...header.slice(0, 4), "The dotted line is no difference", ...header.slice(4)];
    return table({ header: titles, rows: lines, align: "<>>><><", stacked: true }, attributesOf);
  }

  kinds.differences = (node) => {
    let metric;
    const [bar, body] = [element("div", { class: "filters" }), element("div", { class: "body" })];
    const summary = element("p", { class: "note" });
    node.append(bar, body);

    return (data) => {
      let place = 0;
      bar.hidden = !data.columns;
      if (data.columns) {
        if (!metric) bar.append((metric = choice("Metric", "compared")).node, summary);
        const chosen = metric.show(data.columns.map((one) => [one.key, one.title]));
        place = data.columns.findIndex((one) => one.key === chosen);
        patch(summary, tally(data.rows, place));
      }
      const rows = data.is_ranked ? ranked(data.rows, place) : data.rows;
      const { limit, more = false } = data.columns ? paging(data.id, rows.length) : {};
      patch(
        body,
        Boolean(data.verdict) && element("p", { class: `panel verdict ${data.outcome}` }, data.verdict),
        rows.length > 0 && intervalTable(data.header, rows.slice(0, limit), place),
        more,
        Boolean(data.remark) && element("p", { class: "note" }, data.remark),
      );
    };
  };
}
