// The selected neuron's weights, and the next update of one of them, worked out in numbers.

import { $, createTableRow, html, setTexts } from "../dom.js";
import { parenthesizeNegative, formatFixed, formatSignificant } from "../format.js";

const formatNumber = (value) => formatSignificant(value, 4);
const formatFactor = (value) => parenthesizeNegative(formatNumber(value));
const formatProduct = (left, right) => `${formatNumber(left)} × ${formatFactor(right)}`;

export function showTrace(view, getNeuronName, selectWeight) {
  const { layer, neuron, source } = view.trace;
  setTexts({
    "trace-title": `Weights into ${getNeuronName(layer, neuron)}`,
    "trace-subtitle": `The next step of the weight from ${getNeuronName(layer - 1, source)}`,
  });
  showWeights(view, getNeuronName, selectWeight);
  $("trace").replaceChildren(
    ...getSteps(view).map(([formula, title, expression, result]) =>
      html(
        "li",
        {},
        html("i", {}, formula),
        html("span", {}, title),
        html("b", {}, `${expression} = `, html("mark", {}, result)),
      ),
    ),
  );
}

function showWeights(view, getNeuronName, selectWeight) {
  const { activations, weights, biases, gradients, trace } = view;
  const { layer, neuron } = trace;
  const body = $("neuron-weights").tBodies[0];
  const incoming = weights[layer - 1][neuron];
  // Rows are recreated only for another neuron, so that they can be clicked during a run.
  if (body.dataset.neuron !== `${layer}.${neuron}`) {
    body.dataset.neuron = `${layer}.${neuron}`;
    const createRow = (title) => createTableRow(title, "", "", "");
    const createRadio = (source) =>
      html("input", {
        type: "radio",
        name: "source",
        onchange: () => selectWeight({ layer, neuron, source }),
      });
    body.replaceChildren(
      ...incoming.map((_, source) =>
        createRow(html("label", {}, createRadio(source), " ", getNeuronName(layer - 1, source))),
      ),
      createRow("bias"),
    );
  }
  const inputs = [...activations[layer - 1], 1];
  const gradient = [...gradients[layer - 1].weights[neuron], gradients[layer - 1].biases[neuron]];
  const texts = [...incoming, biases[layer - 1][neuron]].map((weight, index) => [
    formatFixed(inputs[index], 3),
    formatFixed(weight, 4),
    formatSignificant(gradient[index]),
  ]);
  texts.forEach((row, index) =>
    row.forEach((text, column) => (body.rows[index].cells[column + 1].textContent = text)),
  );
  body.querySelectorAll("input")[trace.source].checked = true;
}

/** Each step is [formula number, title, expression, result]. */
function getSteps({ activations, deltas, trace }) {
  const { layer, neuron, source, weight, change } = trace;
  const delta = deltas[layer - 1][neuron];
  const output = formatNumber(activations[layer][neuron]);
  const isOutput = "target" in trace;
  const deltaSteps = isOutput
    ? [[2, "Its error δ: activation − target", `${output} − ${trace.target}`, formatNumber(delta)]]
    : getHiddenSteps(trace, deltas[layer], output, delta);
  const gradient = formatProduct(delta, activations[layer - 1][source]);
  const update = formatProduct(-trace.learning_rate, trace.mean_gradient);
  // Enough decimals to show two digits of the change.
  const decimals = change
    ? Math.min(Math.max(4, 1 - Math.floor(Math.log10(Math.abs(change)))), 15)
    : 4;
  const sum = `${formatFixed(weight, decimals)} + ${formatFactor(change)}`;
  return [
    [1, `The neuron's sum z is ${formatNumber(trace.z)}`, isOutput ? "softmax(z)" : "σ(z)", output],
    ...deltaSteps,
    [4, "This flower's gradient: δ × input", gradient, formatNumber(trace.sample_gradient)],
    [4, "The same for every flower", "mean of 150", formatNumber(trace.mean_gradient)],
    [5, "The change: −η × mean", update, formatNumber(change)],
    [5, "The new weight", sum, formatFixed(trace.next_weight, decimals)],
  ];
}

function getHiddenSteps(trace, nextDeltas, output, delta) {
  const { outgoing_weights: weights, output_gradient: outputGradient, derivative } = trace;
  const terms = weights.map(
    (weight, index) => `${formatFactor(weight)}\u00a0×\u00a0${formatFactor(nextDeltas[index])}`,
  );
  return [
    [3, "From the next layer: Σ weight × δ", terms.join(" + "), formatNumber(outputGradient)],
    [
      3,
      "The sigmoid's derivative: a × (1 − a)",
      `${output} × (1 − ${output})`,
      formatNumber(derivative),
    ],
    [
      3,
      "Its error δ: that sum × derivative",
      formatProduct(outputGradient, derivative),
      formatNumber(delta),
    ],
  ];
}
