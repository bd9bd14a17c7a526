// The live network: the input, a column of neurons per layer, and the links between them.

import { drawOnResize, getScaledContext } from "../dom.js";
import { formatInteger } from "../format.js";
import { toCssColor, activationColormap } from "./colormaps.js";
import { createImageCanvas } from "./image.js";

const POSITIVE = "#ffb020";
const NEGATIVE = "#3d9bff";
const BOLD_CONTRIBUTION = 0.35;
const TOP = 56;
const MARGIN = 14;
const TITLE_WIDTH = 56;

export function drawNetwork(canvas, model, inference) {
  drawOnResize(canvas, () => {
    const context = getScaledContext(canvas);
    const layout = computeLayout(canvas.clientWidth, canvas.clientHeight, model, inference);
    inference.links.forEach((links, layer) => {
      const from = layer ? (index) => layout.columns[layer - 1][index] : layout.getPixelPosition;
      drawLinks(context, links, from, layout.columns[layer]);
    });
    drawInput(context, layout.input, inference.input);
    inference.columns.forEach((column, layer) => {
      column.levels.forEach((level, index) =>
        drawNeuron(context, layout.columns[layer][index], layout.radius, level),
      );
    });
    drawLabels(context, layout, model, inference);
  });
}

function computeLayout(width, height, { classes }, { input, columns }) {
  const size = Math.min(width * 0.25, 168);
  const middle = (TOP + height - MARGIN) / 2;
  const [left, top] = [MARGIN, middle - size / 2];
  const availableHeight = height - TOP - MARGIN;
  const labelWidth = classes.some((name) => name.length > 3) ? 66 : 30;
  const gap = (width - left - size - labelWidth - 24) / columns.length;
  const maxCount = Math.max(...columns.map(({ levels }) => levels.length));
  const getSpacing = (count) => Math.min(availableHeight / count, 46);
  return {
    gap,
    labelWidth,
    input: { left, top, size },
    radius: Math.max(1, Math.min(getSpacing(maxCount) * 0.34, gap * 0.3)),
    columns: columns.map(({ levels }, layer) =>
      levels.map((_, index) => [
        left + size + gap * (layer + 1),
        middle + (index - (levels.length - 1) / 2) * getSpacing(levels.length),
      ]),
    ),
    getPixelPosition: (index) => [
      left + (((index % input.width) + 0.5) * size) / input.width,
      top + ((Math.floor(index / input.width) + 0.5) * size) / input.height,
    ],
  };
}

function drawLinks(context, { sources, targets, weights, contributions }, from, column) {
  // For a blank input, emphasise the weights.
  const weightOpacity = contributions.some(Boolean) ? 0.2 : 0.5;
  weights.forEach((percentage, index) => {
    const [weight, contribution] = [percentage / 100, contributions[index] / 100];
    context.strokeStyle = weight > 0 ? POSITIVE : NEGATIVE;
    context.globalAlpha = Math.min(
      0.05 + weightOpacity * Math.abs(weight) + 0.85 * contribution,
      1,
    );
    // A hairline is much faster to draw than a wider one, so most links are hairlines.
    context.lineWidth =
      contribution < BOLD_CONTRIBUTION ? 1 / devicePixelRatio : 0.7 + 1.8 * contribution;
    context.beginPath();
    context.moveTo(...from(sources[index]));
    context.lineTo(...column[targets[index]]);
    context.stroke();
  });
  context.globalAlpha = 1;
}

function drawInput(context, { left, top, size }, image) {
  context.imageSmoothingEnabled = false;
  context.globalAlpha = 0.72; // The links show through, back to their pixels.
  context.drawImage(createImageCanvas(image), left, top, size, size);
  context.globalAlpha = 1;
  Object.assign(context, { strokeStyle: "#56638c", lineWidth: 1 });
  context.strokeRect(left, top, size, size);
}

function drawNeuron(context, [x, y], radius, level) {
  const fillCircle = (size, fill) => {
    context.fillStyle = fill;
    context.beginPath();
    context.arc(x, y, size, 0, 2 * Math.PI);
    context.fill();
  };
  const halo = context.createRadialGradient(x, y, radius, x, y, 2.3 * radius);
  halo.addColorStop(0, `rgb(255 194 61 / ${0.5 * level})`);
  halo.addColorStop(1, "rgb(255 194 61 / 0)");
  fillCircle(2.3 * radius, halo);
  fillCircle(radius + 1, "#56638c");
  fillCircle(radius, toCssColor(activationColormap(level)));
}

function drawLabels(context, { input, columns, gap, labelWidth, radius }, model, inference) {
  const { fontFamily } = getComputedStyle(context.canvas);
  const drawText = (text, x, y, isBold, maxWidth) => {
    context.font = `${isBold ? "bold 13px" : "12px"} ${fontFamily}`;
    context.fillStyle = isBold ? "#f2f4fb" : "#a3adcb";
    context.fillText(text, x, y, maxWidth);
  };
  const drawTitle = (x, first, second) => {
    drawText(first, x, 20, true, Math.max(gap, TITLE_WIDTH) - 4);
    drawText(second, x, 37, false);
  };
  Object.assign(context, { textAlign: "center", textBaseline: "middle" });
  drawTitle(input.left + input.size / 2, formatInteger(model.topology[0]), "pixels");
  const titleStride = Math.ceil(TITLE_WIDTH / gap);
  columns.forEach((column, layer) => {
    if ((columns.length - 1 - layer) % titleStride) return;
    const neuronCount = model.topology[layer + 1];
    const isSampled = column.length < neuronCount && gap > 1.5 * TITLE_WIDTH;
    const count = isSampled
      ? `${column.length} of ${formatInteger(neuronCount)}`
      : formatInteger(neuronCount);
    drawTitle(column[0][0], count, model.activations[layer]);
  });
  context.textAlign = "left";
  columns.at(-1).forEach(([x, y], index) => {
    const name =
      model.topology.at(-1) > 1 ? model.classes[inference.columns.at(-1).neurons[index]] : "";
    drawText(name, x + radius + 9, y, name === inference.prediction, labelWidth);
  });
}
