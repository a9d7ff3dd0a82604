// Drawing with bpmn-js. The canvas is as large as the diagram and its frame scrolls, so that wheel, touch and arrow
// keys do what they do on any page.

import { byId, element } from "./dom.js";

const MARGIN = 36;
const SMALLEST_FIT = 0.6;
const ZOOM_STEP = 1.25;
const COLOURS = { defaultFillColor: "var(--surface)", defaultStrokeColor: "var(--ink)", defaultLabelColor: "var(--text)" };

let loading;
let drawing = Promise.resolve();
let viewer = null; // Only while it shows the chosen model.
let wanted;
let zoom = 1;
let jobs = [];
let marks = [];
let applied = [];

byId("zoom-in").addEventListener("click", () => resize(zoom * ZOOM_STEP));
byId("zoom-out").addEventListener("click", () => resize(zoom / ZOOM_STEP));
byId("zoom-fit").addEventListener("click", () => resize(1));
addEventListener("resize", () => resize(zoom));

async function loadViewer() {
  const { nonce, dataset } = byId("main");
  const script = Object.assign(document.createElement("script"), { nonce, src: dataset.bpmnJs });
  if (dataset.bpmnJsIntegrity) Object.assign(script, { integrity: dataset.bpmnJsIntegrity, crossOrigin: "anonymous" });
  await new Promise((resolve) => {
    script.onload = script.onerror = resolve;
    document.head.append(script);
  });
  if (typeof window.BpmnJS !== "function") throw new Error("The diagram cannot be drawn, because bpmn-js did not load");
  const made = new window.BpmnJS({ container: byId("canvas"), bpmnRenderer: COLOURS });
  made.on("root.set", () => resize(1)); // The reader went into or out of a collapsed sub-process.
  return made;
}

function reveal(shown) {
  byId("diagram").hidden = byId("zoom").hidden = !shown;
}

export function draw(xml) {
  viewer = null;
  wanted = xml;
  reveal(false);
  drawing = drawing.catch(() => {}).then(async () => {
    const loaded = await (loading ??= loadViewer());
    reveal(true); // Labels are measured as they are drawn.
    try {
      await loaded.importXML(xml);
    } catch (error) {
      reveal(false);
      throw new Error(`The diagram cannot be drawn: ${error.message}`);
    }
    if (xml !== wanted) return;
    viewer = loaded;
    applied = [];
    resize(1);
    markJobs(jobs);
    markElements(marks);
  });
  return drawing;
}

function resize(level) {
  if (!viewer) return;
  zoom = Math.min(Math.max(level, 0.2), 6);
  const canvas = viewer.get("canvas");
  const drawn = canvas.getActiveLayer().getBBox();
  const room = byId("diagram-scroller").clientWidth;
  const [width, height] = [drawn.width + 2 * MARGIN, drawn.height + 2 * MARGIN];
  const scale = zoom * Math.max(Math.min(room / width, 1), SMALLEST_FIT);
  const size = { width: Math.max(Math.floor(width * scale), room), height: Math.ceil(height * scale) };
  Object.assign(byId("canvas").style, { width: `${size.width}px`, height: `${size.height}px` });
  canvas.resized();
  const x = drawn.x - (size.width / scale - drawn.width) / 2;
  canvas.viewbox({ x, y: drawn.y - MARGIN, width: size.width / scale, height: size.height / scale });
}

/** Puts each job's handler above its element. */
export function markJobs(given) {
  jobs = given;
  if (!viewer) return;
  const overlays = viewer.get("overlays");
  overlays.remove({ type: "handlers" });
  for (const id of new Set(jobs.map((job) => job.element_id))) {
    const shape = viewer.get("elementRegistry").get(id);
    if (!shape?.width) continue; // A process's own listeners have no shape.
    const html = element("div", { class: "handlers" }, jobs.filter((job) => job.element_id === id).map(handlerLabel));
    overlays.add(shape, "handlers", { position: { top: 0, left: shape.width / 2 }, html });
  }
}

function handlerLabel({ handler, tone, type }) {
  return element("span", { class: `pill ${tone}`, title: `${type}: ${handler}` }, handler.split(".").pop());
}

/** Takes pairs of element id and class name. */
export function markElements(given) {
  marks = given;
  if (!viewer) return;
  const canvas = viewer.get("canvas");
  for (const [id, name] of applied) canvas.removeMarker(id, name);
  applied = marks.filter(([id]) => viewer.get("elementRegistry").get(id));
  for (const [id, name] of applied) canvas.addMarker(id, name);
}
