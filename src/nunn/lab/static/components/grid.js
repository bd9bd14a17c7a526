// A layer as a grid of cells, coloured by activation, with one selected.

import { ARROW_KEYS, drawOnResize, getScaledContext } from "../dom.js";
import { toCssColor, activationColormap } from "./colormaps.js";

export class Grid {
  #page = { start: 0, levels: [] };
  #selected = 0;

  constructor(canvas, onSelect) {
    this.canvas = canvas;
    canvas.addEventListener("click", ({ offsetX, offsetY }) => {
      const [column, row] = [offsetX, offsetY].map((offset) => Math.floor(offset / this.#cellSize));
      const index = row * this.#columnCount + column;
      if (index < this.#page.levels.length) onSelect((this.#selected = this.#page.start + index));
    });
    canvas.addEventListener("keydown", (event) => {
      if (!(event.key in ARROW_KEYS)) return;
      event.preventDefault();
      const [dx, dy] = ARROW_KEYS[event.key];
      const next = this.#selected + dx + dy * this.#columnCount;
      if (next >= 0 && next < this.size) onSelect((this.#selected = next));
    });
  }

  get #columnCount() {
    return Math.ceil(Math.sqrt(this.#page.levels.length));
  }

  get #cellSize() {
    return this.canvas.clientWidth / this.#columnCount;
  }

  /** `page` is the visible part of a layer of `size` neurons; `names` label output neurons. */
  draw(page, selected, size, names) {
    [this.#page, this.#selected, this.size] = [page, selected, size];
    drawOnResize(this.canvas, () => {
      const context = getScaledContext(this.canvas);
      const cellSize = this.#cellSize;
      const getCorner = (index) => [
        (index % this.#columnCount) * cellSize,
        Math.floor(index / this.#columnCount) * cellSize,
      ];
      const traceCell = (index, inset) => {
        const [x, y] = getCorner(index);
        context.beginPath();
        context.roundRect(
          x + inset,
          y + inset,
          cellSize - 2 * inset,
          cellSize - 2 * inset,
          cellSize / 5,
        );
      };
      context.font = `bold ${cellSize / 3}px ${getComputedStyle(this.canvas).fontFamily}`;
      Object.assign(context, { textAlign: "center", textBaseline: "middle" });
      page.levels.forEach((level, index) => {
        traceCell(index, cellSize / 12);
        context.fillStyle = toCssColor(activationColormap(level));
        context.fill();
        context.fillStyle = level > 0.45 ? "#0b0f1e" : "#f2f4fb";
        const [x, y] = getCorner(index);
        context.fillText(
          names?.[page.start + index] ?? "",
          x + cellSize / 2,
          y + cellSize / 2,
          cellSize * 0.75,
        );
      });
      traceCell(selected - page.start, 1);
      for (const [strokeStyle, lineWidth] of [
        ["#0b0f1e", 6],
        ["#4dd2ff", 3],
      ]) {
        Object.assign(context, { strokeStyle, lineWidth }).stroke();
      }
    });
  }
}
