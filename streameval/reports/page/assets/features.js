// The causes that were found among the features, and how far each feature has moved.
"use strict";

{
  const { content, element, folded, intervalMarks, kinds, paging, patch, table } = streameval;

  const wrapped = (cell) => element("div", { class: "name" }, ...content(cell));

  kinds.explanation = (node) => (data) => {
    const rows = data.rows.map((row) => [wrapped(row.where), ...row.cells]);
    const keyOf = (at) => ({ "data-key": data.rows[at].where[0] });
    patch(node, rows.length > 0 && table({ header: data.header, rows, align: "<>>>>", stacked: true }, keyOf));
  };

  // Those that have moved are in view, and the rest are folded away.
  kinds.features = (node) => {
    const [body, rest] = [element("div"), folded("The rest")];
    node.append(body, rest.node);

    return (data) => {
      const bars = () => intervalMarks(data.rows.map((row) => row.marks), 0);
      function tableOf(start, stop) {
        const [some, marks] = [data.rows.slice(start, stop), bars().slice(start, stop)];
        const rows = some.map((row, at) => [wrapped(row.name), row.psi, marks[at], wrapped(row.moved)]);
        const header = ["Feature", "PSI", "From 0", "Moved most"];
        return table({ header, rows, align: "<><<" }, (at) => ({ "data-key": some[at].name }));
      }
      const { limit, more } = paging(data.id, data.moved);
      patch(body, data.moved > 0 && tableOf(0, Math.min(limit, data.moved)), more);
      const steady = data.rows.length - data.moved;
      rest.node.hidden = !steady;
      patch(rest.node.firstChild, `Within chance: ${steady.toLocaleString("en")}`);
      rest.show(() => tableOf(data.moved));
    };
  };
}
