// Plain tables, and the table that ranks segments or classes.
"use strict";

{
  const { address, choice, element, field, kinds, link, patch } = streameval;
  const FIRST_ROWS = 12;

  // A cell is text, a node, or a value with a note under it.
  function content(cell) {
    if (!Array.isArray(cell)) return [cell];
    const value = element("span", { class: cell[0] === "undefined" && "undefined" }, cell[0]);
    return [value, element("small", {}, cell[1])];
  }

  const scrolling = (...children) =>
    element("div", { class: "panel scrolling", tabindex: 0 }, ...children);

  // On a narrow screen, each row of a `stacked` table becomes a block that names its cells.
  function table({ header, rows, align, stacked }, attributesOf = () => ({})) {
    const side = (place) => ({ class: align[place] === ">" && "number" });
    const head = header.map((text, place) => element(text ? "th" : "td", side(place), text));
    const body = rows.map((cells, at) =>
      element(
        "tr",
        attributesOf(at),
        ...cells.map((cell, place) =>
          element("td", { ...side(place), "data-label": stacked && header[place] }, ...content(cell)),
        ),
      ),
    );
    return scrolling(
      element(
        "table",
        { class: stacked && "stacked" },
        element("thead", {}, element("tr", {}, ...head)),
        element("tbody", {}, ...body),
      ),
    );
  }

  // A table behind a summary, which is filled only while it is open.
  function folded(summary) {
    const body = element("div");
    const node = element("details", {}, element("summary", {}, summary), body);
    let make;
    const fill = () => node.open && patch(body, make());
    node.ontoggle = fill;
    return { node, show: (latest) => ((make = latest), fill()) };
  }

  // The name of a row, which leads to its charts over time if there are any.
  const nameOf = ({ name, view }) => (view ? link(view, name, { "data-reveals": "periods" }) : name);

  // For each [value, low, high], a dot and a line, on an axis that spans them all and the `level`.
  function intervalMarks(estimates, level) {
    const known = [level, ...estimates.flat()].filter((x) => x !== null);
    const [least, most] = [Math.min(...known), Math.max(...known)];
    const percent = (value) => (most > least ? (100 * (value - least)) / (most - least) : 50);
    function mark(name, from, to = from) {
      if (from === null) return false;
      return element("i", { class: name, style: `left: ${percent(from)}%; right: ${100 - percent(to)}%` });
    }
    return estimates.map(([value, low, high]) =>
      element("div", { class: "marks" }, mark("level", level), mark("span", low, high), mark("dot", value)),
    );
  }

  // How many rows a section shows, and the link to more of them if there are any.
  function paging(id, size, first = FIRST_ROWS) {
    const limit = Number(address.get(`${id}.rows`)) || first;
    const text = `Show more (${limit.toLocaleString("en")} of ${size.toLocaleString("en")})`;
    return { limit, more: limit < size && link({ [`${id}.rows`]: limit * 10 }, text, { class: "plain more" }) };
  }

  Object.assign(streameval, { content, folded, intervalMarks, nameOf, paging, table });

  kinds.tables = (node) => (data) => patch(node, ...data.tables.map((one) => table(one)));

  kinds.examples = (node) => (data) => {
    const subject = data.tables.some((one) => one.classes.length) ? address.get("class") : null;
    const tables = data.tables
      .map((one) => ({ ...one, rows: one.rows.filter((_, at) => subject === null || one.classes[at] === subject) }))
      .filter((one) => one.rows.length);
    patch(node, ...tables.map((one) => table(one)));
    if (subject === null) return { note: tables.length ? "The most confident errors first." : "No error is kept for this view." };
    const note = `Only the most confident errors of all classes are kept, and ${tables.length ? "these are" : "none is"} of this one.`;
    return { title: `${data.title}: class ${subject}`, note };
  };

  // Each order gives a row's merit in a column; the least comes first.
  const ORDERS = {
    evidence: ["Most clearly worse", (row, place) => row.cells[place][5]],
    value: ["Worst value", (row, place, sign) => row.cells[place][2] && sign * row.cells[place][2]],
    size: ["Largest", (row) => -row.weight],
  };

  function controlsOf(id) {
    return {
      column: choice("Rank by", `${id}.by`),
      order: choice("First", `${id}.first`),
      filter: field("Name", `${id}.name`, { type: "search" }),
      least: field("Least size", `${id}.least`, { type: "number", min: 0 }),
    };
  }

  kinds.ranked = (node) => {
    let controls;
    const [bar, body] = [element("div", { class: "filters" }), element("div")];
    node.append(bar, body);

    return (data) => {
      if (!controls) {
        controls = controlsOf(data.id);
        bar.append(...Object.values(controls).map((one) => one.node));
      }
      const keys = data.columns.map((column) => column.key);
      const preferred = keys.includes(address.get("metric")) ? address.get("metric") : keys[0];
      const chosen = controls.column.show(data.columns.map((one) => [one.key, one.title]), preferred);
      const order = controls.order.show(Object.entries(ORDERS).map(([key, [text]]) => [key, text]));
      for (const one of [controls.filter, controls.least]) one.show();

      const place = keys.indexOf(chosen);
      const { direction, overall, title } = data.columns[place];
      const merit = (row) => ORDERS[order][1](row, place, direction) ?? Number.MAX_VALUE;
      const wanted = controls.filter.input.value.toLowerCase();
      const least = Number(controls.least.input.value);
      const rows = data.rows
        .filter((row) => row.name.toLowerCase().includes(wanted) && row.weight >= least)
        .sort((a, b) => merit(a) - merit(b));
      const { limit, more } = paging(data.id, rows.length);
      const visible = rows.slice(0, limit);
      if (!rows.length) {
        const none = `None of the ${data.rows.length.toLocaleString("en")} listed matches the filter.`;
        return patch(body, element("p", { class: "panel note", role: "status" }, none));
      }

      const classOf = (at) => `number ${at === place ? "chosen" : "other"}`;
      const heads = data.columns.map((one, at) => {
        const sort = at === place && order !== "size" && "other";
        const button = link({ [`${data.id}.by`]: one.key }, one.title);
        return element("th", { class: classOf(at), "aria-sort": sort }, button);
      });
      const head = element(
        "tr",
        {},
        element("th", {}, data.name),
        element("th", { class: "number" }, data.size),
        element("th", { class: "bar" }, overall === null ? title : `${title} against overall`),
        ...heads,
      );
      const bars = intervalMarks(visible.map((row) => row.cells[place].slice(2, 5)), overall);
      const lines = visible.map((row, at) =>
        element(
          "tr",
          { "data-key": row.name },
          element("td", { class: "name" }, nameOf(row)),
          element("td", { class: "number" }, ...content(row.size)),
          element("td", { class: "bar" }, bars[at]),
          ...row.cells.map((cell, at) => element("td", { class: classOf(at) }, ...content(cell))),
        ),
      );
      patch(
        body,
        scrolling(element("table", {}, element("thead", {}, head), element("tbody", {}, ...lines))),
        more,
      );
    };
  };
}
