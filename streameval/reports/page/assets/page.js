// Draws the page from its JSON and its address. `streameval.draw` redraws in place, so that focus,
// scrolling and selected text stay. Data enters the page as text nodes only.
"use strict";

const streameval = (() => {
  // By kind of section: a function that fills an empty node, and returns one that takes the data.
  const kinds = {};
  const drawn = new Map();
  let latest;

  // Nodes

  // A child that is false is left out.
  const element = (tag, ...rest) => filled(document.createElement(tag), ...rest);
  const shape = (tag, ...rest) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

  function filled(node, attributes = {}, ...children) {
    for (const [name, value] of Object.entries(attributes)) {
      if (value !== false && value !== undefined) node.setAttribute(name, value);
    }
    node.append(...children.filter((child) => child !== false));
    return node;
  }

  const paragraphs = (lines) => lines.map((line) => element("p", {}, line));

  function card({ key, title }, [text, note]) {
    return element(
      "div",
      { class: "card", "data-metric": key },
      element("span", { class: "label" }, title),
      element("strong", { class: text === "undefined" && "undefined" }, text),
      element("small", {}, note),
    );
  }

  // Asking for the selection lays the page out, which is too slow to do for every change.
  let isSelecting = false;
  document.addEventListener("selectionchange", () => (isSelecting = !getSelection().isCollapsed));
  const hasSelection = (node) => isSelecting && getSelection().containsNode(node, true);

  // Give `parent` these children by changing its own, unless the reader has selected some of them.
  function patch(parent, ...children) {
    if (!hasSelection(parent)) adopt(parent, element("div", {}, ...children));
  }

  function adopt(parent, model) {
    const identity = (node) => `${node.nodeName} ${node.dataset?.key}`;
    const spare = new Map();
    for (const node of parent.childNodes) {
      if (!spare.has(identity(node))) spare.set(identity(node), []);
      spare.get(identity(node)).push(node);
    }
    const nodes = [...model.childNodes].map((wanted) => {
      const node = spare.get(identity(wanted))?.shift();
      if (node && !node.isEqualNode(wanted)) assimilate(node, wanted);
      return node ?? wanted;
    });
    arrange(parent, nodes);
  }

  function assimilate(node, model) {
    if (node.nodeType === Node.TEXT_NODE) return void (node.data = model.data);
    for (const name of node.getAttributeNames()) {
      const holdsFocus = name === "tabindex" && node === document.activeElement;
      if (!model.hasAttribute(name) && !holdsFocus) node.removeAttribute(name);
    }
    for (const { name, value } of model.attributes) node.setAttribute(name, value);
    adopt(node, model);
  }

  // A node that is moved loses the focus, so the others are moved around that one.
  function arrange(parent, nodes) {
    const kept = new Set(nodes);
    for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
    let next = parent.firstChild;
    for (const node of nodes) {
      if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
      else parent.insertBefore(node, next);
    }
  }

  // The address, which holds every choice of the reader's

  let query = new URLSearchParams(location.search);

  // Each of `changes` is a value, a list of values, or null to drop the parameter.
  function href(changes) {
    const next = new URLSearchParams(query);
    for (const [name, value] of Object.entries(changes)) {
      next.delete(name);
      for (const one of [value].flat()) if (one !== null && one !== "") next.append(name, one);
    }
    return `?${next}`;
  }

  function visit(search, record) {
    query = new URLSearchParams(search);
    try {
      if (record) history[record](null, "", location.pathname + search);
    } catch {
      // A sandboxed frame has no address to keep it in.
    }
    dispatchEvent(new Event("viewchange"));
  }

  const address = {
    get: (name) => query.get(name),
    all: (name) => query.getAll(name),
    set: (changes) => visit(href(changes), "replaceState"),
    go: (changes) => visit(href(changes), "pushState"), // the browser's Back undoes this one
    preview: (changes) => visit(href(changes)), // for a drag, as browsers limit the rate of the others
  };

  const link = (changes, text, attributes = {}) =>
    element("a", { href: href(changes), ...attributes }, text);

  // An input that shows a parameter, except while the reader is typing in it.
  function field(title, name, attributes = {}, event = "input") {
    const input = element("input", { name, autocomplete: "off", ...attributes });
    input.addEventListener(event, () => address.set({ [name]: input.value }));
    const show = () => {
      if (document.activeElement !== input) input.value = address.get(name) ?? "";
    };
    return { node: element("label", {}, title, input), input, show };
  }

  // The same for one of some [value, text] pairs. `show` returns the value.
  function choice(title, name, alongside = {}) {
    const select = element("select", { name });
    select.onchange = () => address.set({ [name]: select.value, ...alongside });
    function show(options, preferred = options[0]?.[0]) {
      adopt(select, element("div", {}, ...options.map(([value, text]) => new Option(text, value))));
      const wanted = address.get(name);
      const value = options.some(([one]) => one === wanted) ? wanted : preferred;
      if (select.value !== value) select.value = value;
      return value;
    }
    return { node: element("label", {}, title, select), show };
  }

  document.addEventListener("click", (event) => {
    const search = event.target.closest("a[href^='?']")?.getAttribute("href");
    if (!search || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    // "Show more" may go, so the focus moves to the first row that it adds.
    const rows = event.target.matches(".more") && event.target.closest("section").querySelector("tbody")?.rows;
    const added = rows?.length;
    visit(search, "pushState");
    document.getElementById(event.target.dataset.reveals)?.scrollIntoView();
    if (rows?.[added]) Object.assign(rows[added], { tabIndex: -1 }).focus();
  });
  addEventListener("popstate", () => visit(location.search));
  addEventListener("viewchange", () => draw());
  matchMedia("(prefers-color-scheme: dark)").onchange = () => draw();

  // Sections

  kinds.cards = (node) => (data) => patch(node, ...data.cards.map((one) => card(one, one.shown)));

  // A kind's function may return a `title`, a `note` or `hidden` that suits the address better.
  function section({ id, kind }) {
    const [title, note] = [element("h2"), element("p", { class: "note" })];
    const [cautions, body] = [element("div", { class: "cautions" }), element("div", { class: kind })];
    const node = element("section", { id }, title, note, cautions, body);
    const fill = kinds[kind](body);
    function update(data) {
      const shown = { ...data, ...fill(data) };
      node.hidden = shown.hidden ?? false;
      title.className = shown.title ? "" : "unseen";
      patch(title, shown.title || "Headline");
      patch(note, shown.note || false);
      patch(cautions, ...paragraphs(shown.cautions ?? []));
    }
    return { node, update };
  }

  function refusalOf(reason) {
    const text = `This is a wider view than was asked for: ${reason}. `;
    return element("p", {}, text, element("a", { href: "?" }, "Start again"));
  }

  function draw(data = latest) {
    const isFirst = !latest;
    latest = data;
    const isGeneral = (line) => !data.sections.some((one) => one.cautions?.includes(line));
    document.title = data.tab ?? data.title;
    patch(document.querySelector("h1"), data.title);
    patch(document.querySelector("#facts"), ...paragraphs(data.facts));
    patch(document.querySelector("#warnings"), ...paragraphs(data.warnings.filter(isGeneral)));
    patch(document.querySelector("#refusal"), Boolean(data.refusal) && refusalOf(data.refusal));
    patch(document.querySelector("footer"), data.footer);
    for (const one of data.sections) if (!drawn.has(one.id)) drawn.set(one.id, section(one));
    arrange(document.querySelector("main"), data.sections.map((one) => drawn.get(one.id).node));
    for (const one of data.sections) drawn.get(one.id).update(one);
    // A link from an alert opens on its chart.
    if (isFirst && address.get("metric")) document.getElementById("periods")?.scrollIntoView();
    else if (isFirst && address.get("onset")) document.getElementById("features")?.scrollIntoView();
  }

  return { address, arrange, card, choice, draw, element, field, hasSelection, kinds, link, patch, shape };
})();
