// An SVG chart with axes, lines and dots, over an optional background canvas.

import { drawOnResize, svg } from "../dom.js";
import { createScale } from "./scale.js";

const LEGEND_ENTRY_WIDTH = 130;
const LEGEND_ROW_HEIGHT = 20;
const NO_POINTER_X = 1e6; // With no pointer, the legend gives the latest values.

const COMPACT_FORMAT = Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 6,
});

function formatTick(value) {
  const text =
    Math.abs(value) < 1e4 ? String(Number(value.toPrecision(6))) : COMPACT_FORMAT.format(value);
  return text.replace("-", "−");
}

/**
 * An axis is { range, title, integer, log }, and for y { percent, format }.
 * Without a range, it fits the lines.
 * A line is { points, style, name }; named lines get a legend, which follows the pointer.
 * A dot is { point, style }.
 */
export function drawChart(element, { x, y, lines = [], dots = [], background = null, label }) {
  drawOnResize(element, () => {
    const { clientWidth: width, clientHeight: height } = element;
    const namedLines = lines.filter(({ name }) => name);
    const entriesPerRow = Math.max(1, Math.floor(width / LEGEND_ENTRY_WIDTH));
    const box = {
      left: y.title ? (background ? 48 : 62) : 30,
      right: width - 12,
      top: 8 + LEGEND_ROW_HEIGHT * Math.ceil(namedLines.length / entriesPerRow),
      bottom: height - (x.title ? 38 : 22),
    };
    const getValues = (axis) => lines.flatMap(({ points }) => points.map((point) => point[axis]));
    const xScale = createScale(x, getValues(0), box.left, box.right, 44);
    const yScale = createScale(y, getValues(1), box.bottom, box.top, 28);
    const toPixels = ([xValue, yValue]) => [xScale.toPixel(xValue), yScale.toPixel(yValue)];
    const createDot = ({ point: position, style }) => {
      const [cx, cy] = toPixels(position);
      return svg("circle", { cx, cy, r: 5, class: `dot ${style}` });
    };
    const [plotWidth, plotHeight] = [box.right - box.left, box.bottom - box.top];
    const plot = { x: box.left, y: box.top, width: plotWidth, height: plotHeight };
    const root = svg(
      "svg",
      { width, height, role: "img", "aria-label": label },
      createAxes(box, x, y, xScale, yScale, !background),
      // An inner svg clips the lines to the plot.
      svg(
        "svg",
        { ...plot, viewBox: Object.values(plot).join(" "), class: background ? "clipped" : "open" },
        lines.map((line) =>
          svg("polyline", { points: line.points.map(toPixels).join(" "), class: line.style }),
        ),
      ),
      dots.map(createDot),
    );
    if (namedLines.length)
      addLegend(root, namedLines, entriesPerRow, xScale, y.format ?? formatTick, createDot);
    for (const [name, value] of Object.entries(plot))
      background?.style.setProperty(`--${name}`, `${value}px`);
    element.replaceChildren(...[background, root].filter(Boolean));
  });
}

function createAxes({ left, right, top, bottom }, x, y, xScale, yScale, hasGrid) {
  const yTitle = (y.title ?? "") + (yScale.isLog ? " (log scale)" : "");
  const createGridLine = (tick, x1, x2, y1, y2) =>
    hasGrid && svg("line", { x1, x2, y1, y2, class: tick ? "grid-line" : "grid-line zero" });
  return [
    xScale.ticks.map((tick) => {
      const position = xScale.toPixel(tick);
      return [
        createGridLine(tick, position, position, top, bottom),
        svg("text", { x: position, y: bottom + 16 }, formatTick(tick)),
      ];
    }),
    yScale.ticks.map((tick) => {
      const position = yScale.toPixel(tick);
      const text = y.percent ? `${formatTick(100 * tick)}%` : formatTick(tick);
      return [
        createGridLine(tick, left, right, position, position),
        svg("text", { x: left - 6, y: position + 4, class: "end" }, text),
      ];
    }),
    svg("text", { x: (left + right) / 2, y: bottom + 34 }, x.title ?? ""),
    svg("text", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }, yTitle),
  ];
}

function addLegend(root, lines, entriesPerRow, xScale, format, createDot) {
  const legend = root.appendChild(svg("g"));
  const showValues = (pointerX) => {
    const getDistance = ([value]) => Math.abs(xScale.toPixel(value) - pointerX);
    const entries = lines.flatMap(({ name, points, style }, index) => {
      const position = points.reduce((best, point) =>
        getDistance(point) < getDistance(best) ? point : best,
      );
      const x = (index % entriesPerRow) * LEGEND_ENTRY_WIDTH;
      const y = 9 + Math.floor(index / entriesPerRow) * LEGEND_ROW_HEIGHT;
      return [
        svg("polyline", { points: `${x},${y} ${x + 16},${y}`, class: style }),
        svg("text", { x: x + 21, y: y + 4, class: "legend" }, `${name} ${format(position[1])}`),
        createDot({ point: position, style }),
      ];
    });
    legend.replaceChildren(...entries);
  };
  root.addEventListener("pointermove", ({ offsetX }) => showValues(offsetX));
  root.addEventListener("pointerleave", () => showValues(NO_POINTER_X));
  showValues(NO_POINTER_X);
}
