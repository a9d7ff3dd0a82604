// Drawing with bpmn-js. The canvas is as large as the diagram and its frame scrolls, so that wheel, touch and arrow
// keys do what they do on any page. This module imports nothing, since the coverage report has a copy of it inline.

const MARGIN = 36;
const SMALLEST_READABLE = 0.6;
const TALLEST = 0.62; // Of the window's height, as in diagram.css.
const LOAD_TIMEOUT = 5000;
const COLOURS = { defaultFillColor: "var(--surface)", defaultStrokeColor: "var(--ink)", defaultLabelColor: "var(--text)" };

const [frame, scroller, container, controls] = ["diagram", "diagram-scroller", "canvas", "zoom"].map((id) => document.getElementById(id));
let loading;
let drawing = Promise.resolve();
let viewer = null; // Set only while it shows the wanted model.
let wanted;
let zoom = "readable"; // Or "fit", or a scale.
let scale = 1;
let labels = [];
let marks = [];
let appliedMarks = [];
let focus = [];

document.getElementById("zoom-in").addEventListener("click", () => resize(scale * 1.25));
document.getElementById("zoom-out").addEventListener("click", () => resize(scale / 1.25));
document.getElementById("zoom-fit").addEventListener("click", () => resize("fit"));
addEventListener("resize", () => resize(zoom));

async function loadViewer() {
  const { nonce, dataset } = document.getElementById("main");
  const script = Object.assign(document.createElement("script"), { nonce, src: dataset.bpmnJs });
  if (dataset.bpmnJsIntegrity) Object.assign(script, { integrity: dataset.bpmnJsIntegrity, crossOrigin: "anonymous" });
  await new Promise((resolve) => {
    script.onload = script.onerror = resolve;
    document.head.append(script);
  });
  if (typeof window.BpmnJS !== "function") return null;
  const made = new window.BpmnJS({ container, bpmnRenderer: COLOURS });
  made.on("root.set", ({ element }) => {
    if (!viewer) return; // Else the reader went into or out of a collapsed sub-process.
    resize("readable");
    frame.dispatchEvent(new CustomEvent("part", { detail: element.id }));
  });
  return made;
}

function reveal(shown) {
  frame.hidden = controls.hidden = !shown;
}

/**
 * Draws a model, opened at the collapsed sub-process `part` if there is one. `report` gets why it cannot be drawn,
 * or "" once it is. A slow bpmn-js can cause both, in that order. The promise is kept at the first report.
 */
export function draw(xml, part, report) {
  viewer = null;
  wanted = xml;
  return new Promise((resolve) => {
    const settle = (problem) => resolve(xml === wanted && report(problem));
    const notLoaded = () => {
      reveal(false);
      settle(document.getElementById("main").dataset.bpmnJsProblem);
    };
    const slow = setTimeout(notLoaded, LOAD_TIMEOUT);
    drawing = drawing.then(async () => {
      const loaded = await (loading ??= loadViewer());
      clearTimeout(slow);
      if (!loaded) return notLoaded();
      if (xml !== wanted) return resolve();
      reveal(true); // Labels are measured as they are drawn.
      try {
        await loaded.importXML(xml);
      } catch (error) {
        reveal(false);
        return settle(`The diagram cannot be drawn: ${error.message}.`);
      }
      if (xml === wanted) show(loaded, part);
      settle("");
    });
  });
}

function show(loaded, part) {
  const root = loaded.get("canvas").findRoot(part);
  if (root) loaded.get("canvas").setRootElement(root);
  viewer = loaded;
  appliedMarks = [];
  resize("readable");
  labelElements(labels);
  markElements(marks);
}

function resize(level) {
  if (!viewer) return;
  zoom = level;
  const canvas = viewer.get("canvas");
  const drawn = canvas.getActiveLayer().getBBox();
  const room = scroller.offsetWidth;
  const [width, height] = [drawn.width + 2 * MARGIN, drawn.height + 2 * MARGIN];
  const fitting = Math.min(room / width, (TALLEST * innerHeight - 1) / height, 1);
  scale = { fit: fitting, readable: Math.max(fitting, SMALLEST_READABLE) }[zoom] ?? Math.min(Math.max(zoom, fitting / 2), 6);
  const size = { width: Math.max(Math.floor(width * scale), room), height: Math.floor(height * scale) };
  Object.assign(container.style, { width: `${size.width}px`, height: `${size.height}px` });
  canvas.resized();
  const x = drawn.x - (size.width / scale - drawn.width) / 2;
  canvas.viewbox({ x, y: drawn.y - MARGIN, width: size.width / scale, height: size.height / scale });
  keepInView(focus);
}

/** Scrolls the frame, and not the page, to the first of these elements that is drawn, unless it is in view. */
export function keepInView(ids) {
  focus = ids;
  const boxes = ids.map((id) => viewer?.get("elementRegistry").getGraphics(id)?.getBoundingClientRect());
  const box = boxes.find((found) => found?.width);
  if (!box) return;
  const view = scroller.getBoundingClientRect();
  if (box.left < view.left || box.right > view.right) scroller.scrollLeft += box.x + box.width / 2 - view.x - view.width / 2;
  if (box.top < view.top || box.bottom > view.bottom) scroller.scrollTop += box.y + box.height / 2 - view.y - view.height / 2;
}

/** Takes pairs of element id and the node to put above that element. */
export function labelElements(given) {
  labels = given;
  if (!viewer) return;
  const overlays = viewer.get("overlays");
  overlays.remove({ type: "labels" });
  for (const [id, html] of labels) {
    const shape = viewer.get("elementRegistry").get(id);
    // A process's own listeners have no shape.
    if (shape?.width) overlays.add(shape, "labels", { position: { top: 0, left: shape.width / 2 }, html });
  }
}

/** Takes pairs of element id and class name. */
export function markElements(given) {
  marks = given;
  if (!viewer) return;
  const canvas = viewer.get("canvas");
  for (const [id, name] of appliedMarks) canvas.removeMarker(id, name);
  appliedMarks = marks.filter(([id]) => viewer.get("elementRegistry").get(id));
  for (const [id, name] of appliedMarks) canvas.addMarker(id, name);
}

/** Calls back with the id of an element that the reader clicks, or whose label they click. */
export function onElementClick(callback) {
  container.addEventListener("click", ({ target }) => {
    const clicked = viewer?.get("elementRegistry").get(target.closest("[data-element-id]")?.dataset.elementId);
    if (clicked) callback((clicked.labelTarget ?? clicked).id);
  });
}
