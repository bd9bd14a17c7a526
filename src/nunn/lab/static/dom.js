// DOM helpers. Strings are always inserted as text, never as markup.

export const $ = (id) => document.getElementById(id);

export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
}

function populateElement(element, attributes, children) {
  setAttributes(element, attributes);
  element.append(...children.flat(Infinity).filter((child) => child !== null && child !== false));
  return element;
}

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export const html = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

export const createTableRow = (header, ...cells) =>
  html(
    "tr",
    {},
    html("th", { scope: "row" }, header),
    cells.map((cell) => html("td", {}, cell)),
  );

/** Set elements' text by their ids. Unchanged text is skipped, or screen readers would repeat it. */
export function setTexts(texts) {
  for (const [id, text] of Object.entries(texts)) {
    if ($(id).textContent !== String(text)) $(id).textContent = text;
  }
}

export function setDefinitions(list, properties) {
  const rows = Object.entries(properties).filter(([, value]) => value);
  list.replaceChildren(
    ...rows.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );
}

let pressedElement = null;
const deferredUpdates = new Map();

function releasePointer() {
  pressedElement = null;
  for (const [element, children] of deferredUpdates) replaceContent(element, children);
}

addEventListener("pointerdown", ({ target }) => (pressedElement = target), { capture: true });
// The timeout lets the click fire first.
for (const name of ["pointerup", "pointercancel"])
  addEventListener(name, () => setTimeout(releasePointer), { capture: true });

/**
 * Replaces an element's children. The focus moves to the child with the same key.
 * While one of them is pressed, this is deferred: a removed element gets no click.
 */
export function replaceContent(element, ...children) {
  if (element.contains(pressedElement)) {
    deferredUpdates.set(element, children);
    return;
  }
  deferredUpdates.delete(element);
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...children.flat(Infinity));
  if (key) element.querySelector(`[data-key="${key}"]`)?.focus({ preventScroll: true });
}

const drawCallbacks = new WeakMap();
const resizeObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) if (target.clientWidth) drawCallbacks.get(target)();
});

/** Draw now, if the element is visible, and again whenever its size changes. */
export function drawOnResize(element, draw) {
  if (!drawCallbacks.has(element)) resizeObserver.observe(element);
  drawCallbacks.set(element, draw);
  if (element.clientWidth) draw();
}

/** Returns a cleared 2D context at the device's resolution, with coordinates in CSS pixels. */
export function getScaledContext(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

export function onFileSelected(button, input, handleFile) {
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    if (input.files.length) handleFile(input.files[0]);
    input.value = ""; // Otherwise, selecting the same file again fires no change event.
  });
}

export const ARROW_KEYS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
