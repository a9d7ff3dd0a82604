// Building the page. Strings only ever become text nodes, so nothing from a model or a handler is read as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat(2).filter(Boolean));
  return made;
}

export function button(label, onClick, attributes = {}) {
  const made = element("button", { type: "button", ...attributes }, [label]);
  made.addEventListener("click", onClick);
  return made;
}

/** A `<dl>` of pairs. Those with no value are left out. */
export function definitions(pairs) {
  const given = pairs.filter(([, value]) => value);
  return element("dl", {}, given.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

export const quiet = (text) => element("p", { class: "quiet" }, text);
export const code = (text) => element("code", {}, text);
export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** The time of day, with the date unless that is today. */
export function moment(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();
}

/** Leaves equal text alone, so that a refresh does not undo what the reader has selected. */
export function setText(node, text) {
  if (node.textContent !== String(text)) node.textContent = text;
}

export function setNote(node, text) {
  setText(node, text);
  node.hidden = !text;
}

export function setPill(node, text, tone) {
  setText(node, text);
  node.className = `pill ${tone}`;
}

/** Keeps one node for each item across refreshes, and with it the focus. `make` returns `{ node, update }`. */
export function keyedList(parent, keyOf, make) {
  let rows = new Map();
  return (items) => {
    const kept = new Map(items.map((item) => [keyOf(item), rows.get(keyOf(item)) ?? make(item)]));
    for (const [key, row] of rows) if (!kept.has(key)) row.node.remove();
    rows = kept;
    const focused = document.activeElement;
    let following = null;
    for (const item of [...items].reverse()) {
      const { node, update } = rows.get(keyOf(item));
      if (!node.parentNode || node.nextSibling !== following) parent.insertBefore(node, following);
      update(item);
      following = node;
    }
    if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // A node that moves loses it.
  };
}

/** For a `<select>`. Takes pairs of value and label. */
export function optionList(select) {
  const show = keyedList(select, ([value]) => value, ([value]) => {
    const node = element("option", { value });
    return { node, update: ([, label]) => setText(node, label) };
  });
  return (options) => {
    const wasEmpty = select.length === 0;
    show(options);
    if (wasEmpty) select.selectedIndex = 0; // The browser chose the option that came in first, which is the last.
  };
}

/** Gives a function that says whether its argument differs from the one before. */
export function changeDetector() {
  let last;
  return (value) => last !== (last = JSON.stringify(value));
}

/** Gives a function that rebuilds a node's content from a value, but only when the value has changed. */
export function section(node, build) {
  const changed = changeDetector();
  return (value) => changed(value) && node.replaceChildren(...[build(value)].flat(2).filter(Boolean));
}
