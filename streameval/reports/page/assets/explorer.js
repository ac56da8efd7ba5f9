// The choice of a threshold, and all that it moves.
"use strict";

{
  const { address, card, choice, element, field, kinds, panel, patch, ranking } = streameval;
  const INK = "#1b2430";
  const CELLS = { tp: "True positives", fn: "False negatives", fp: "False positives", tn: "True negatives" };

  function matrix(cells) {
    const [tp, fn, fp, tn] = Object.entries(CELLS).map(([key, title], place) => {
      const [text, share] = cells[place];
      const attributes = { "data-cell": key, style: `--share: ${share}` };
      return element("td", attributes, element("strong", {}, text), element("small", {}, title));
    });
    const head = (text, scope) => element("th", { scope }, element("span", {}, text));
    const predicted = ["Predicted positive", "Predicted negative"].map((text) => head(text, "col"));
    return [
      element("tr", {}, element("td"), ...predicted),
      element("tr", {}, head("Positive", "row"), tp, fn),
      element("tr", {}, head("Negative", "row"), fp, tn),
    ];
  }

  function dot([x, y]) {
    const marker = { color: INK, size: 8 };
    return { x: [x], y: [y], mode: "markers", marker, hoverinfo: "skip", meta: "chosen" };
  }

  function upright(x) {
    const line = { color: INK, width: 2 };
    return { type: "line", x0: x, x1: x, y0: 0, y1: 1, yref: "paper", line };
  }

  // The slider's last stop up to a threshold, and the threshold's place on the axis of scores.
  function locate(threshold, { stops, places }, sketch) {
    const stop = Math.max(stops.findLastIndex((one) => Number(one) <= threshold), 0);
    const [low, high] = [Number(stops[stop]), Number(stops[stop + 1])];
    if (!(low < threshold && threshold < high) || sketch.cutOf(low) === sketch.cutOf(threshold)) {
      return [stop, places[stop]];
    }
    return [stop, places[stop] + ((places[stop + 1] - places[stop]) * (threshold - low)) / (high - low)];
  }

  kinds.explorer = (node) => {
    let view, sketch;

    const picker = choice("Class", "class", { threshold: null });
    const typed = field("Threshold or goal", "threshold", { placeholder: "0.3, or recall 0.95" }, "change");
    const slider = element("input", { type: "range", min: 0, id: "threshold", "aria-label": "Threshold" });
    const readout = element("output");
    const reset = element("button", { class: "plain" }, "Reset");
    const remark = element("p", { class: "note", id: "exactness" });
    const controls = element("div", { class: "controls" }, picker.node, typed.node, slider, readout, reset, remark);

    const headline = element("div", { class: "cards" });
    const further = element("div", { class: "further" });
    const confusion = element("table", { class: "matrix" });
    const [roc, pr, scores, calibration] = ["roc", "pr", "scores", "calibration"].map((name) => panel(name, name));
    const counts = element("figure", { class: "panel" }, element("h3", {}, "Confusion matrix"), confusion, further);
    const grid = element("div", { class: "grid" }, roc.node, pr.node, counts, scores.node, calibration.node);
    node.append(controls, headline, grid);

    slider.oninput = () => address.preview({ threshold: view.stops[slider.value] });
    slider.onchange = () => address.set({});
    reset.onclick = () => address.set({ threshold: null });

    return (data) => {
      const names = data.views.map((one) => one.name ?? "");
      const latest = data.views[names.indexOf(picker.show(names.map((name, at) => [name, data.labels[at]])))];
      if (latest !== view) [view, sketch] = [latest, ranking(latest.bins)];
      typed.show();

      const text = address.get("threshold");
      const { threshold, remark: advice } = text === null ? {} : sketch.read(text);
      const own = view.operating.threshold;
      const isMoved = threshold !== undefined && (own === null || threshold !== Number(own));
      const keys = Object.keys(view.operating.metrics);
      const point = isMoved ? sketch.at(threshold, keys) : view.operating;
      const [stop, place] = isMoved ? locate(threshold, view, sketch) : [view.start];

      picker.node.hidden = view.name === null;
      slider.hidden = !view.stops.length;
      typed.node.hidden = readout.hidden = reset.hidden = slider.hidden && text === null;
      controls.hidden = picker.node.hidden && typed.node.hidden;
      slider.max = view.stops.length - 1;
      slider.value = stop;
      const shown = isMoved ? threshold : own;
      patch(readout, (slider.ariaValueText = shown === null ? "as predicted" : `score > ${shown}`));
      reset.disabled = text === null;
      const rest = isMoved && "Other sections stay at the operating point.";
      patch(remark, [point.exactness, advice, rest].filter(Boolean).join(" ") || false);

      const cards = (metrics) => metrics.map((one) => card(one, point.metrics[one.key] ?? view.fixed[one.key]));
      patch(headline, ...cards(data.headline));
      patch(further, ...cards(data.further));
      patch(confusion, ...matrix(point.cells));
      roc.show(view.roc, { traces: [dot(point.roc)] });
      pr.show(view.pr, { traces: [dot(point.pr)] });
      scores.show(view.scores, { shapes: place === undefined ? [] : [upright(place)] });
      calibration.show(view.calibration);
    };
  };
}
