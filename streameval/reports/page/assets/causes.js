// The segments that account for the extra errors in a range of time.
"use strict";

{
  const { address, kinds, momentOf, nameOf, patch, table, within } = streameval;
  const ENOUGH = 30; // so many earlier cases tell a segment's own error rate
  const MOST_CAUSES = 10;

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
      if (!total(now, "cases")) return noted(`Not known ${since}: no whole period there has labels that bear on them.`);
      if (Number.isNaN(pooled)) return noted(`Not known ${since}: there are no earlier labels to compare with.`);
      return noted(`None ${since}: no segment has more errors than its earlier rate would give.`);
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
