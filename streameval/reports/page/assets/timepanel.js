// A chart over time in its frame: the hover, the drag, the table and the download.
"use strict";

{
  const { amount, element, figureOf, number, patch, percentage, setZoom, timeDrawing, zoomOf } = streameval;
  const SPELLINGS = { count: amount, share: percentage };

  // The value of a series in one period, with its interval or else why it has none.
  function cellOf({ values, lows, highs, reasons = {}, refuted = [], look }, at, spell) {
    if (values[at] === null) {
      const reason = Object.keys(reasons).find((one) => reasons[one].includes(at));
      if (reason) return `undefined (${reason})`;
      return look === "estimate" ? "-" : "undefined";
    }
    if (refuted.includes(at)) return `${spell(values[at])} (contradicted by the labels)`;
    if (!Number.isFinite(lows?.[at])) return spell(values[at]);
    return `${spell(values[at])} (${spell(lows[at])} to ${spell(highs[at])})`;
  }

  // A period's row is also its hover.
  function tableOf({ series, unit }, { names, remarks }, places) {
    const spell = SPELLINGS[unit] ?? number;
    return {
      header: ["Period", ...series.map((one) => one.heading ?? one.name), "Of"],
      rows: places.map((at) => [names[at], ...series.map((one) => cellOf(one, at, spell)), remarks[at]]),
      align: `<${">".repeat(series.length)}<`,
    };
  }

  async function download(svg, name) {
    const image = new Image();
    image.src = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
    await image.decode();
    const canvas = element("canvas", { width: 2 * image.width, height: 2 * image.height });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    element("a", { href: canvas.toDataURL(), download: `${name}.png` }).click();
  }

  // A drag goes to the `onRange` of `show`. Without one it zooms, by the parameter `zoom`.
  streameval.timePanel = (name) => {
    const plot = element("div", { class: "plot", role: "img" });
    const [unzoom, save] = ["Zoom out", "PNG"].map((text) => element("button", {}, text));
    const { node, frame, describe } = figureOf(plot, [unzoom, save], "timeline");
    const [cursor, hover] = ["cursor", "hover"].map((kind) => element("div", { class: kind, hidden: "" }));
    frame.append(cursor, hover);
    let chart, extras, drawn, width, pointer, pressed;

    function paint() {
      const zoom = zoomOf(name);
      unzoom.hidden = !zoom;
      drawn = timeDrawing(chart, { ...extras, range: extras.range ?? zoom }, (width ||= plot.clientWidth || 300));
      patch(plot, drawn.svg);
      showPointer();
    }

    // A period's hover lasts until the next, so no gap shows a neighbour's value.
    function showPointer() {
      cursor.hidden = hover.hidden = pointer === undefined || !drawn.places.length;
      if (hover.hidden) return;
      const at = drawn.places.findLast((one) => drawn.x(one) - drawn.stride / 2 <= pointer) ?? drawn.places[0];
      const ends = pressed === undefined ? [drawn.x(at)] : [pressed, pointer];
      const [left, right] = [Math.min(...ends), Math.max(...ends)];
      cursor.style = `top: ${drawn.top}px; height: ${drawn.height}px; left: ${left}px; width: ${right - left}px`;
      const { header, rows } = tableOf(chart, extras.axis, [at]);
      const cell = (text, place) =>
        place % (header.length - 1) ? [`${header[place]}: `, element("strong", {}, text)] : [text];
      patch(hover, ...rows[0].map((text, place) => element("p", {}, ...cell(text, place))));
      const beside = pointer < width / 2 ? pointer + 16 : pointer - 16 - hover.offsetWidth;
      hover.style = `top: ${drawn.top}px; left: ${Math.max(Math.min(beside, width - hover.offsetWidth), 0)}px`;
    }

    function follow(event) {
      pointer = Math.min(Math.max(event.clientX - plot.getBoundingClientRect().left, 0), width);
      showPointer();
    }

    plot.onpointermove = follow;
    plot.onpointerdown = (event) => {
      follow(event);
      if (event.button || event.pointerType === "touch") return; // where a drag must scroll the page
      pressed = pointer;
      plot.setPointerCapture(event.pointerId);
    };
    plot.onpointerup = () => {
      const range = Math.abs(pointer - pressed) > 4 && [pressed, pointer].map(drawn.valueAt).sort((a, b) => a - b);
      pressed = undefined;
      if (range) extras.onRange ? extras.onRange(range) : setZoom(name, range.map(Math.round));
      showPointer();
    };
    // After a tap the hover stays, until the next one elsewhere.
    const leave = () => ((pointer = pressed = undefined), showPointer());
    plot.onpointerleave = (event) => event.pointerType === "touch" || leave();
    plot.onpointercancel = leave;
    addEventListener("pointerdown", (event) => plot.contains(event.target) || leave());
    unzoom.onclick = () => setZoom(name, null);
    save.onclick = () => download(plot.firstChild, name);
    new ResizeObserver(() => {
      if (plot.clientWidth && plot.clientWidth !== width) (width = plot.clientWidth), paint();
    }).observe(plot);

    function show(latest, more) {
      [chart, extras] = [latest, more];
      paint();
      describe(chart, () => tableOf(chart, extras.axis, drawn.places));
    }

    return { node, show };
  };
}
