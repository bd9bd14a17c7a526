// The Inspect tab.

import { createLatestQueue, post } from "../api.js";
import { $, html, setDefinitions, replaceContent, setTexts } from "../dom.js";
import { drawBars } from "../components/bars.js";
import { drawChart } from "../components/chart.js";
import { signedColormap } from "../components/colormaps.js";
import { drawSamples, createImageButton, fetchSample } from "../components/gallery.js";
import { Grid } from "../components/grid.js";
import { paintImage } from "../components/image.js";
import { formatFixed, formatPercent, formatSignificant, formatInteger } from "../format.js";
import { on, state } from "../state.js";

const enqueueUpdate = createLatestQueue();
let selection; // A null neuron selects the layer's most active.
let input = null; // It follows the Draw tab's input, but never changes that.
let grid;

function updateSelection(changes) {
  selection = { ...selection, ...changes };
  showNumberError("");
  show();
}

export function setUp() {
  grid = new Grid($("grid"), (neuron) => updateSelection({ neuron }));
  $("dimmed").addEventListener("change", show);
  $("most-active").addEventListener("click", () => updateSelection({ neuron: null }));
  $("neuron-number").addEventListener("input", ({ target }) => {
    const isValid = target.checkValidity();
    showNumberError(isValid ? "" : `This layer has neurons 0 to ${target.max}.`);
    if (isValid) updateSelection({ neuron: target.valueAsNumber });
  });
  on("model", (model) => {
    selection = { layer: 1, neuron: null };
    drawSamples($("inspect").querySelector(".samples"), model, setInput);
    $("layers").replaceChildren(
      ...model.activations.map((_, index) => createLayerButton(model, index + 1)),
    );
    show();
  });
  on("inference", (inference) => setInput(inference.prediction === null ? null : inference.input));
}

function setInput(image) {
  input = image;
  show();
}

/** While the typed number is no neuron's, the details of the previous neuron are hidden. */
function showNumberError(message) {
  setTexts({ "neuron-error": message });
  $("inspect").classList.toggle("invalid", Boolean(message));
}

const isOutput = (model, layer) => layer === model.activations.length;
const getLayerName = (model, layer) => (isOutput(model, layer) ? "Output" : `Hidden ${layer}`);

function createLayerButton(model, layer) {
  const onchange = () => updateSelection({ layer, neuron: null });
  const radio = html("input", { type: "radio", name: "layer", checked: layer === 1, onchange });
  const size = html("small", {}, formatInteger(model.topology[layer]));
  return html("label", {}, radio, getLayerName(model, layer), size);
}

export function show() {
  if ($("inspect").hidden) return;
  enqueueUpdate(async () => {
    const [requested, model] = [selection, state.model];
    const image = input ?? (await fetchSample(model.sample_classes[3] ?? model.sample_classes[0]));
    input ??= image;
    const result = await post("inspect", {
      ...requested,
      input: image,
      dimmed: $("dimmed").checked,
    });
    if (requested !== selection) return;
    selection.neuron = result.neuron;
    showSelection(model, result);
    showResponse(model, result, image);
    showWeights(result.weights);
  });
}

function showSelection(model, { layer, neuron, grid: page }) {
  const size = model.topology[layer];
  const names = isOutput(model, layer) && size > 1 ? model.classes : null;
  const [first, last] = [page.start, page.start + page.levels.length - 1].map(formatInteger);
  grid.draw(page, neuron, size, names);
  $("neuron-number").max = size - 1;
  if (document.activeElement !== $("neuron-number")) {
    $("neuron-number").value = neuron;
    showNumberError("");
  }
  setTexts({
    "grid-range": page.levels.length < size ? `Showing ${first} to ${last}.` : "",
    inspected: names
      ? `The output neuron for ${names[neuron]}`
      : `${getLayerName(model, layer)}, neuron ${neuron} (${model.activations[layer - 1]})`,
  });
}

function showResponse(model, result, image) {
  paintImage($("inspect-input"), image);
  paintImage($("pattern"), result.pattern, signedColormap);
  paintImage($("attribution"), result.attribution, signedColormap);
  const sampleCount = formatInteger(result.sample_count);
  const [blank, activation, sum] = [
    result.blank_activation,
    result.activation,
    result.attribution_sum,
  ].map((value) => formatFixed(value, 3));
  setTexts({
    "pattern-caption": result.layer === 1 ? "Its weights" : "Its mean gradient",
    "attribution-note": `The contributions sum to ${sum}: they take the activation from ${blank}, for a blank input, to ${activation}.`,
    "response-sum": formatFixed(result.pre_activation, 3),
    "response-output": activation,
    "response-rank": `${formatInteger(result.rank)} of ${formatInteger(model.topology[result.layer])}`,
    "response-bias": formatFixed(result.bias, 3),
    "top-samples-title": result.top_samples.length
      ? `What excites it most, of ${sampleCount} test samples`
      : `None of the ${sampleCount} test samples excites it`,
  });
  replaceContent(
    $("top-samples"),
    result.top_samples.map((sample, index) =>
      createImageButton(
        sample.image,
        index,
        () => setInput(sample.image),
        formatFixed(sample.activation),
      ),
    ),
  );
  const highest = result.class_means.reduce((best, item) =>
    item.value > best.value ? item : best,
  );
  drawBars(
    $("class-means"),
    result.class_means,
    result.top_samples.length ? highest.name : null,
    2,
  );
}

function showWeights({ histogram, limit, ...weights }) {
  const getEdge = (index) => limit * ((2 * index) / histogram.length - 1);
  const steps = histogram.flatMap((count, index) => [
    [getEdge(index), count],
    [getEdge(index + 1), count],
  ]);
  drawChart($("histogram"), {
    label: "A histogram of the neuron's weights",
    x: { range: [-limit, limit] },
    y: { integer: true },
    lines: [{ points: [[-limit, 0], ...steps, [limit, 0]], style: "area" }],
  });
  setDefinitions($("weight-statistics"), {
    Count: formatInteger(weights.count),
    Positive: formatPercent(weights.positive_fraction, 0),
    Min: formatSignificant(weights.min),
    Max: formatSignificant(weights.max),
    Mean: formatSignificant(weights.mean, 2),
    Std: formatSignificant(weights.std),
    Norm: formatSignificant(weights.norm),
  });
}
