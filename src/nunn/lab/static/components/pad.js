// The drawing pad, for mouse, pen, touch and keyboard.

import { ARROW_KEYS } from "../dom.js";
import { createImageCanvas } from "./image.js";

const KEY_STEP = 14;
const MAX_UNDO_COUNT = 30;
const MIN_COLUMN_COUNT = 10; // Up to this many images share one row.

export class Pad {
  /** The value that `show` was given with the content; null for a drawing. */
  source = null;
  #undoStack = [];
  #pointerId = null; // The active pointer's id. Others, such as a palm, are ignored.
  #isPenDown = false;
  #position;

  /** `getBrush` returns { size, intensity }; `onChange` is called after every change. */
  constructor(canvas, marker, getBrush, onChange) {
    Object.assign(this, { canvas, marker, getBrush, onChange });
    this.context = canvas.getContext("2d", { willReadFrequently: true });
    this.#position = [canvas.width / 2, canvas.height / 4];
    this.#fillBlank();
    canvas.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    // Raw updates, where supported, do not wait for the next frame.
    const moveEvent = "onpointerrawupdate" in canvas ? "pointerrawupdate" : "pointermove";
    canvas.addEventListener(moveEvent, (event) => this.#handlePointerMove(event));
    canvas.addEventListener("lostpointercapture", () => (this.#pointerId = null));
    canvas.addEventListener("keydown", (event) => this.#handleKey(event));
    canvas.addEventListener("blur", () => this.#setPenDown(false));
  }

  clear() {
    this.#pushUndo();
    this.#fillBlank();
    this.onChange();
  }

  undo() {
    if (!this.#undoStack.length) return;
    const { pixels, source } = this.#undoStack.pop();
    this.context.putImageData(pixels, 0, 0);
    this.source = source;
    this.onChange();
  }

  /** Replace the content with `images`, in rows. They can then be drawn over. */
  show(images, source) {
    this.#pushUndo();
    this.#fillBlank();
    this.source = source;
    const columnCount = Math.min(
      images.length,
      Math.max(MIN_COLUMN_COUNT, Math.ceil(Math.sqrt(images.length))),
    );
    const size = this.canvas.width / columnCount;
    const top = (this.canvas.height - size * Math.ceil(images.length / columnCount)) / 2;
    this.context.imageSmoothingQuality = "high";
    images.forEach((image, index) => {
      const [x, y] = [index % columnCount, Math.floor(index / columnCount)];
      this.context.drawImage(createImageCanvas(image), x * size, top + y * size, size, size);
    });
  }

  #fillBlank() {
    this.context.globalCompositeOperation = "source-over";
    this.context.fillRect(0, 0, this.canvas.width, this.canvas.height);
  }

  #pushUndo() {
    const pixels = this.context.getImageData(0, 0, this.canvas.width, this.canvas.height);
    this.#undoStack = [...this.#undoStack.slice(-MAX_UNDO_COUNT), { pixels, source: this.source }];
    this.source = null;
  }

  #getPosition({ clientX, clientY }) {
    const { left, top, width } = this.canvas.getBoundingClientRect();
    return [clientX - left, clientY - top].map((offset) => (offset * this.canvas.width) / width);
  }

  #handlePointerDown(event) {
    if (event.button !== 0 || this.#pointerId !== null) return;
    this.#pointerId = event.pointerId;
    this.canvas.setPointerCapture(event.pointerId);
    this.#pushUndo();
    this.#position = this.#getPosition(event);
    this.#drawLine([this.#position]);
  }

  #handlePointerMove(event) {
    if (event.pointerId !== this.#pointerId) return;
    const moves = event.getCoalescedEvents?.() ?? [];
    this.#drawLine((moves.length ? moves : [event]).map((move) => this.#getPosition(move)));
  }

  #handleKey(event) {
    if (event.key in ARROW_KEYS) {
      const to = this.#position.map((from, axis) =>
        Math.min(Math.max(from + KEY_STEP * ARROW_KEYS[event.key][axis], 0), this.canvas.width),
      );
      if (this.#isPenDown) this.#drawLine([to]);
      this.#position = to;
    } else if (event.key === " ") this.#setPenDown(!this.#isPenDown);
    else if (event.key === "Delete" || event.key === "Backspace") this.clear();
    else if (event.key === "z" && (event.ctrlKey || event.metaKey)) this.undo();
    else return;
    event.preventDefault();
    const [left, top] = this.#position.map((offset) => `${(100 * offset) / this.canvas.width}%`);
    Object.assign(this.marker.style, { left, top });
  }

  #setPenDown(down) {
    this.#isPenDown = down;
    this.marker.classList.toggle("down", down);
    if (!down) return;
    this.#pushUndo();
    this.#drawLine([this.#position]);
  }

  #drawLine(points) {
    const { context } = this;
    const { size, intensity } = this.getBrush();
    Object.assign(context, {
      globalCompositeOperation: "lighten", // Overlapping strokes do not accumulate.
      strokeStyle: `hsl(0 0% ${intensity}%)`,
      lineWidth: size,
      lineCap: "round",
      lineJoin: "round",
    });
    context.beginPath();
    context.moveTo(this.#position[0] + 0.01, this.#position[1]); // A zero-length line draws nothing.
    for (const point of points) context.lineTo(...point);
    context.stroke();
    this.#position = points.at(-1);
    this.onChange();
  }
}
