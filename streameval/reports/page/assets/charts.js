// Plotly's charts, each with its table. Those in sight are drawn first.
"use strict";

{
  const { address, arrange, card, element, folded, kinds, patch, table } = streameval;
  const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false };
  // On a touch screen, a drag must scroll the page.
  const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";

  // For each colour of plots/chart.py and plots/confusion.py that needs one, its dark twin.
  const DARK = {
    white: "#1a212b",
    "#1b2430": "#e8ecf1",
    "#333333": "#d0d5dc",
    "#5b6675": "#a3adba",
    "#eceff3": "#2a333f",
    "#0072b2": "#56b4e9",
    "#56b4e9": "#b3ddf5",
    "#d55e00": "#f08a3c",
    "#8e4a9e": "#d29be0",
    "#e8c06a": "#9a7a2e",
    "#f6f8fb": "#202935",
    "#dbeaf5": "#21394d",
    "#5aa7d6": "#1f6a9c",
    "rgba(0, 114, 178, 0.4)": "rgba(86, 180, 233, 0.55)",
  };
  const darkTheme = matchMedia("(prefers-color-scheme: dark)");
  const themed = (colour) => (darkTheme.matches && DARK[colour]) || colour;

  function darkened(value, key = "") {
    if (Array.isArray(value)) return value.map((item) => darkened(item, key));
    if (value === null || typeof value !== "object") {
      return key.includes("color") ? themed(value) : value;
    }
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, darkened(item, name)]));
  }

  // One chart a turn, so that the page answers meanwhile. It is `aria-busy` until all are drawn.
  const pending = new Map();
  const turns = new MessageChannel();
  const resumeCharts = () => turns.port2.postMessage(null);
  turns.port1.onmessage = () => {
    if (!window.Plotly || !pending.size) return;
    const distance = (plot) => Math.abs(plot.getBoundingClientRect().top - innerHeight / 4);
    const [plot] = [...pending.keys()].sort((a, b) => distance(a) - distance(b));
    const paint = pending.get(plot);
    pending.delete(plot);
    if (pending.size) resumeCharts();
    else document.querySelector("main").removeAttribute("aria-busy");
    if (plot.isConnected) paint();
  };

  function schedule(plot, paint) {
    if (!pending.size) resumeCharts();
    pending.set(plot, paint);
    document.querySelector("main").setAttribute("aria-busy", true);
  }

  // The parameter `zoom` is a chart's name, and then the ends of its axes.
  const zooms = () => address.all("zoom").map((one) => one.split("~"));
  const zoomOf = (name) => zooms().find(([one]) => one === name)?.slice(1).map(Number);

  function setZoom(name, ends) {
    const others = zooms().filter(([other]) => other !== name);
    address.set({ zoom: [...others, ...(ends ? [[name, ...ends]] : [])].map((one) => one.join("~")) });
  }

  function layoutOf(chart, zoom, width, { shapes = [] }) {
    const layout = { dragmode, ...structuredClone(chart.layout), width };
    layout.shapes = [...(layout.shapes ?? []), ...shapes];
    if (zoom) {
      Object.assign(layout.xaxis, { range: zoom.slice(0, 2), autorange: false });
      Object.assign(layout.yaxis, { range: zoom.slice(2), autorange: false });
    }
    if (layout.showlegend && layout.legend.orientation !== "h" && width < 480) {
      Object.assign(layout.legend, { orientation: "h", yref: "container", y: 0, yanchor: "bottom" });
      layout.height += 20 * chart.data.filter((trace) => trace.showlegend).length;
    }
    return layout;
  }

  // The title, buttons, note and table around a chart's `frame`.
  function figureOf(plot, buttons, className = "") {
    const [title, note] = [element("h3"), element("p", { class: "note" })];
    const frame = element("div", { class: "frame" }, plot);
    const values = folded("Table");
    const top = element("div", { class: "top" }, title, ...buttons);
    const node = element("figure", { class: `panel ${className}` }, top, frame, note, values.node);
    function describe(chart, tableOf = () => chart.table) {
      patch(title, chart.title);
      patch(note, chart.note || false);
      plot.ariaLabel = `${chart.title}: a chart, whose table follows`;
      values.show(() => (chart.table === null ? false : table(tableOf())));
    }
    return { node, frame, describe };
  }

  // One of Plotly's charts. `show` may lay more traces and shapes over the data's own.
  function panel(name, className) {
    const plot = element("div", { class: "plot", role: "img" });
    const [unzoom, save] = ["Zoom out", "PNG"].map((text) => element("button", {}, text));
    const { node, frame, describe } = figureOf(plot, [unzoom, save], className);
    const beyond = element("p", { class: "beyond", hidden: "" }, "Scroll sideways for the other columns →");
    frame.before(beyond);
    let chart, extras, painted;

    unzoom.onclick = () => setZoom(name, null);
    save.onclick = () => Plotly.downloadImage(plot, { filename: name, width: null, height: null });
    new ResizeObserver(() => painted && schedule(plot, paint)).observe(frame);

    function zoomed(change) {
      if (!Object.keys(change).some((key) => key.includes("axis.range"))) return;
      const { xaxis, yaxis } = plot.layout;
      painted = "moved";
      setZoom(name, [...xaxis.range, ...yaxis.range].map((end) => Number(end.toPrecision(12))));
    }

    function paint() {
      if (!chart.data.length) return (painted = void Plotly.purge(plot));
      const width = Math.max(frame.clientWidth, chart.least_width);
      beyond.hidden = width <= frame.clientWidth;
      if (beyond.hidden) frame.removeAttribute("tabindex");
      else frame.tabIndex = 0;
      const layout = layoutOf(chart, zoomOf(name), width, extras);
      const figure = { data: [...chart.data, ...(extras.traces ?? [])], layout, config: CONFIG };
      const text = JSON.stringify(darkTheme.matches ? darkened(figure) : figure);
      if (text === painted) return;
      Plotly.react(plot, JSON.parse(text)); // a copy, as Plotly writes into it
      if (!painted) plot.on("plotly_relayout", zoomed);
      painted = text;
    }

    function show(latest, more = {}) {
      [chart, extras] = [latest, more];
      describe(chart);
      plot.style.minHeight = `${chart.layout.height}px`;
      node.classList.toggle("empty", !chart.data.length);
      unzoom.hidden = !zoomOf(name);
      schedule(plot, paint);
    }

    return { node, show };
  }

  // Keeps a panel in `node` for each of some charts.
  function panelsIn(node, make = panel) {
    const panels = new Map();
    return (charts, extrasOf = () => ({})) => {
      const nameOf = (chart) => chart.key ?? chart.title;
      for (const name of charts.map(nameOf)) if (!panels.has(name)) panels.set(name, make(name));
      arrange(node, charts.map((chart) => panels.get(nameOf(chart)).node));
      for (const chart of charts) panels.get(nameOf(chart)).show(chart, extrasOf(chart));
    };
  }

  Object.assign(streameval, { figureOf, panel, panelsIn, resumeCharts, setZoom, themed, zoomOf });

  kinds.charts = (node) => {
    const [cards, grid] = [element("div", { class: "cards" }), element("div", { class: "pairs" })];
    const showPanels = panelsIn(grid);
    node.append(cards, grid);
    return (data) => {
      patch(cards, ...(data.cards ?? []).map((one) => card(one, one.shown)));
      showPanels(data.panels);
    };
  };
}
