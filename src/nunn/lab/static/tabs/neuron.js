// The One neuron tab.

import { createLatestQueue, post } from "../api.js";
import { $, html, setTexts } from "../dom.js";
import { drawChart } from "../components/chart.js";
import { viridis } from "../components/colormaps.js";
import { drawNeuron } from "../components/neuron.js";
import { paintImage } from "../components/image.js";
import { parenthesizeNegative, formatFixed } from "../format.js";

const SLIDERS = ["x1", "x2", "w1", "w2", "b"];
const enqueueUpdate = createLatestQueue();

export function setUp() {
  $("neuron").addEventListener("input", show);
  for (const gate of $("gates").children) {
    gate.addEventListener("click", () => {
      for (const [id, value] of Object.entries(gate.dataset)) $(id).value = value;
      show();
    });
  }
}

export function show() {
  const values = { activation: $("activations").querySelector(":checked").value };
  for (const id of SLIDERS) {
    values[id] = $(id).valueAsNumber;
    setTexts({ [`${id}-value`]: formatFixed(values[id]) });
  }
  enqueueUpdate(async () => {
    const result = await post("neuron", values);
    const { output } = result.activations[values.activation];
    drawNeuron($("neuron-diagram"), values, result.z, output);
    showCalculation(values, result, output);
    showPlane(values, result.plane);
    showCurves(result);
  });
}

function showCalculation({ x1, x2, w1, w2, b, activation }, { products, z }, output) {
  const formatTerm = (value, digits) => parenthesizeNegative(formatFixed(value, digits));
  const factors = `${formatFixed(w1)} × ${formatTerm(x1)} + ${formatTerm(w2)} × ${formatTerm(x2)}`;
  const terms = `${formatFixed(products[0], 4)} + ${formatTerm(products[1], 4)}`;
  const lines = [
    ["z", "w₁ x₁ + w₂ x₂ + b"],
    ["", `${factors} + ${formatTerm(b)}`],
    ["", `${terms} + ${formatTerm(b)} = `, formatFixed(z, 4)],
    ["a", `${activation}(${formatFixed(z, 4)}) = `, formatFixed(output, 4)],
  ];
  $("calculation").replaceChildren(
    ...lines.flatMap(([name, text, result = ""]) => [
      html("span", {}, `${name} =`),
      html("span", {}, text, html("b", {}, result)),
    ]),
  );
}

function showPlane({ x1, x2 }, { image, low, high, boundary }) {
  const range = [Number($("x1").min), Number($("x1").max)];
  setTexts({ "plane-low": formatFixed(low, 1), "plane-high": formatFixed(high, 1) });
  drawChart($("plane"), {
    label: "The neuron's output for every pair of inputs",
    x: { range, title: "x₁" },
    y: { range, title: "x₂" },
    background: paintImage(html("canvas"), image, viridis),
    lines: boundary ? ["outline", "path dashed"].map((style) => ({ points: boundary, style })) : [],
    dots: [{ point: [x1, x2], style: "current" }],
  });
}

function showCurves({ z, axis, activations, binary_softmax: binarySoftmax }) {
  for (const [name, { curve, output, derivative }] of Object.entries(activations)) {
    setTexts({
      [`point-${name}`]: `a = ${formatFixed(output, 3)}, f′\u00a0=\u00a0${formatFixed(derivative, 3)}`,
    });
    drawChart($(`curve-${name}`), {
      label: `The ${name} curve`,
      x: { range: [axis[0], axis.at(-1)] },
      y: { range: [Math.min(0, Math.round(curve[0])), Math.max(1, curve.at(-1))].map(padLimit) },
      lines: [{ points: axis.map((x, index) => [x, curve[index]]), style: "curve" }],
      dots: [{ point: [z, output], style: "current" }],
    });
  }
  const [zText, sigmoid] = [formatFixed(z, 3), formatFixed(activations.sigmoid.output, 4)];
  const probabilities = binarySoftmax.map((value) => formatFixed(value, 4)).join(", ");
  setTexts({
    "binary-softmax": `softmax(${zText}, 0) = (${probabilities}) and sigmoid(${zText}) = ${sigmoid}`,
  });
}

const padLimit = (limit, isUpper) => limit + (isUpper ? 0.1 : -0.1);
