// The sections that only a monitor has, and the loop that keeps the page fresh.
"use strict";

{
  const { address, content, draw, element, folded, hasSelection, kinds, link, paging, patch, resumeCharts, table } = streameval;
  const PAUSE = 2000; // milliseconds from one answer to the next request
  const FRESH = 5000; // so long after an answer, the page is no longer live
  const PATIENCE = 60000;
  const FIRST_ALERTS = 5; // so that the charts stay near the top
  const FOR_THE_SERVER = ["window", "from", "to", "where", "class", "metric", "onset"];
  // A proxy may serve the page from a path without its closing slash.
  const BASE = location.origin + location.pathname.replace(/\/?$/, "/");

  function fetchPlotly() {
    const script = element("script", { src: BASE + document.body.dataset.plotly });
    script.onload = resumeCharts;
    script.onerror = () => (script.remove(), setTimeout(fetchPlotly, PAUSE));
    document.head.append(script);
  }

  const status = element("p", { id: "status", role: "status" }, "Live");
  document.querySelector("header").prepend(status);

  if (JSON.parse(document.getElementById("page-data").textContent).has_siblings) {
    document.querySelector(".brand").append(" / ", element("a", { href: new URL("../../", BASE).href }, "All models"));
  }

  function stateTable(header, rows, cellsOf, keyOf) {
    const cells = rows.map((row) => [element("span", { class: "pill" }, row.state), ...cellsOf(row)]);
    const attributesOf = (at) => ({ class: rows[at].state, "data-key": keyOf(rows[at]) });
    return table({ header: ["State", ...header], rows: cells, align: "", stacked: true }, attributesOf);
  }

  kinds.sources = (node) => (data) => {
    const header = ["Feed", "Source", "Unread", "Detail"];
    patch(node, stateTable(header, data.rows, (row) => row.cells, (row) => row.cells[0]));
  };

  function alertsTable(rows) {
    const ruleOf = ({ href, rule, reveals }) => (href ? element("a", { href, "data-reveals": reveals }, rule) : rule);
    const cellsOf = (row) => [row.features ? [ruleOf(row), `in ${row.features}`] : ruleOf(row), row.segment, row.value, row.onset, row.since];
    const header = ["Rule", "Segment", "Value", "Onset", "State since"];
    return stateTable(header, rows, cellsOf, (row) => `${row.rule} ${row.segment}`);
  }

  kinds.alerts = (node) => {
    const [current, history] = [element("div"), folded("History")];
    node.append(current, history.node);
    return (data) => {
      const { limit, more } = paging(data.id, data.rows.length, FIRST_ALERTS);
      patch(current, alertsTable(data.rows.slice(0, limit)), more);
      history.node.hidden = !data.history.length;
      patch(history.node.firstChild, data.history_title);
      history.show(() => alertsTable(data.history));
    };
  };

  // An estimate goes under what is measured, or in its place if nothing is.
  function withEstimate(measured, estimate) {
    if (!estimate) return measured;
    const own = [element("span", { class: "estimate" }, `~${estimate[0]}`), element("small", {}, estimate[1])];
    return element("div", {}, ...(measured[0] === "undefined" ? [] : content(measured)), ...own);
  }

  kinds.windows = (node) => (data) => {
    const rows = data.rows.map(({ window, name, size, cells, estimates }) => [
      link({ window }, name, { class: "plain", "aria-current": window === data.chosen }),
      size,
      ...cells.map((cell, at) => withEstimate(cell, estimates[at])),
    ]);
    const header = ["Window", "Samples", ...data.titles];
    patch(node, table({ header, rows, align: "<".padEnd(header.length, ">"), stacked: true }));
  };

  const asked = () =>
    String(new URLSearchParams(FOR_THE_SERVER.flatMap((name) => address.all(name).map((one) => [name, one]))));

  async function latestData(query) {
    const url = `${BASE}page.json?${query}`;
    const answer = await fetch(url, { signal: AbortSignal.timeout(PATIENCE) }).catch(() => null);
    if (!answer) throw new Error("the monitor does not answer");
    // The monitor gives a view, or in plain text its failure. All else is from something in between.
    const type = answer.headers.get("content-type") ?? "";
    const text = await answer.text().catch(() => "");
    if (type.startsWith("application/json") && text.includes('"sections"')) return JSON.parse(text);
    if (answer.status === 503 && /^text\/plain/.test(type) && text) throw new Error(text.slice(0, 300));
    if (answer.ok || [401, 403].includes(answer.status)) throw new Error("reload the page to sign in again");
    throw new Error(`the monitor does not answer (status ${answer.status})`);
  }

  let timer, failure;
  let turn = 0; // so that a slow answer for another view is not drawn
  let [wanted, shown, answered] = [asked(), asked(), Date.now()];

  function showStatus() {
    const fault = failure ?? (Date.now() - answered > FRESH ? "the monitor is slow to answer" : null);
    const live = hasSelection(document.body) ? "Live, except where text is selected" : "Live";
    const text = fault ? `Out of date: ${fault}` : wanted === shown ? live : "Loading";
    if (status.textContent !== text) status.textContent = text;
    document.body.classList.toggle("stale", Boolean(fault) || wanted !== shown);
    document.body.classList.toggle("loading", !fault && wanted !== shown);
  }

  // Were the page to shift between a press and its release, the click would be lost.
  let released;
  addEventListener("pointerdown", () => {
    released = new Promise((resolve) => {
      const waiting = new AbortController();
      const done = () => (waiting.abort(), setTimeout(resolve));
      for (const name of ["pointerup", "pointercancel", "blur"]) {
        addEventListener(name, done, { signal: waiting.signal });
      }
      setTimeout(done, FRESH); // an open list or menu keeps the release to itself
    });
  });

  async function refresh() {
    clearTimeout(timer);
    if (document.hidden) return;
    const own = ++turn;
    const outcome = await latestData((wanted = asked())).catch((error) => error);
    failure = outcome instanceof Error ? outcome.message : undefined;
    if (!failure) answered = Date.now();
    await released;
    if (own !== turn) return;
    timer = setTimeout(refresh, PAUSE);
    if (!failure) {
      if (shown !== wanted) getSelection().removeAllRanges(); // or part of the old view would stay
      shown = wanted;
      draw(outcome);
    }
    showStatus();
  }

  addEventListener("viewchange", () => {
    if (asked() !== wanted) refresh();
    showStatus();
  });
  document.addEventListener("visibilitychange", refresh);
  // Plotly's script is large, and the first view needs none of it, so that is painted first.
  requestAnimationFrame(() => setTimeout(fetchPlotly));
  setInterval(showStatus, 500);
  timer = setTimeout(refresh, PAUSE);
}
