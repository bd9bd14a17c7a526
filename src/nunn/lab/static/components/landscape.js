// The loss over two weights, as a contour map with the path of the descent.

import { html } from "../dom.js";
import { drawChart } from "./chart.js";
import { viridis } from "./colormaps.js";
import { paintLevels } from "./image.js";

const IMAGE_SIZE = 320;
const BAND_COUNT = 14;

export function drawLandscape(element, landscape, [xTitle, yTitle]) {
  const { xs, ys, losses, path } = landscape;
  const [low, high] = landscape.color_range;
  const getLevel = (index) => {
    const loss = interpolateGrid(
      losses,
      (index % IMAGE_SIZE) / IMAGE_SIZE,
      1 - (Math.floor(index / IMAGE_SIZE) + 0.5) / IMAGE_SIZE,
    );
    // The square root gives more bands to the low losses, where the path ends.
    const fraction = Math.sqrt(Math.max(loss - low, 0) / (high - low));
    return Math.round(
      (255 * Math.min(Math.floor(fraction * BAND_COUNT), BAND_COUNT - 1)) / (BAND_COUNT - 1),
    );
  };
  drawChart(element, {
    label: "The cost over two weights, with the path of the descent",
    x: { range: [xs[0], xs.at(-1)], title: xTitle },
    y: { range: [ys[0], ys.at(-1)], title: yTitle },
    background: paintLevels(html("canvas"), IMAGE_SIZE, IMAGE_SIZE, getLevel, viridis),
    lines: [
      { points: path, style: "outline" },
      { points: path, style: "path" },
    ],
    dots: [
      { point: path[0], style: "origin" },
      { point: path.at(-1), style: "current" },
    ],
  });
}

/** Bilinear interpolation, at fractions of the width and the height. */
function interpolateGrid(rows, xFraction, yFraction) {
  const y = yFraction * (rows.length - 1);
  const row = Math.floor(y);
  return lerp(
    interpolateRow(rows[row], xFraction),
    interpolateRow(rows[row + 1], xFraction),
    y - row,
  );
}

function interpolateRow(values, fraction) {
  const x = fraction * (values.length - 1);
  const column = Math.floor(x);
  return lerp(values[column], values[column + 1], x - column);
}

const lerp = (from, to, fraction) => from + (to - from) * fraction;
