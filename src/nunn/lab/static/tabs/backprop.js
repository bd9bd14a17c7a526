// The Backpropagation tab.

import { get, createLatestQueue, post } from "../api.js";
import { $, setTexts } from "../dom.js";
import { drawChart } from "../components/chart.js";
import { IrisNetwork } from "../components/iris_network.js";
import { drawLandscape } from "../components/landscape.js";
import { formatFixed, formatPercent, formatSignificant, formatInteger } from "../format.js";
import { getFlower, setUpFlower } from "./backprop_flower.js";
import { showTrace } from "./backprop_trace.js";

const FRAME_MILLISECONDS = 50;
const SESSION = crypto.randomUUID(); // Each window trains its own network.

const enqueueUpdate = createLatestQueue();
let iris, network;
let selectedWeight = null; // Until a neuron is clicked, the flower's own output neuron is traced.
let pendingChanges = { step_count: 0 }; // Clicks accumulate here while a request is in flight.
let timer = null;

function getNeuronName(layer, neuron) {
  if (layer === 0) return iris.features[neuron];
  return layer === iris.topology.length - 1 ? iris.names[neuron] : `hidden ${layer}.${neuron + 1}`;
}

function selectWeight(weight) {
  selectedWeight = { source: 0, ...weight };
  show();
}

function requestChanges(changes) {
  pendingChanges = { ...pendingChanges, ...changes };
  show();
}

function setRunning(running) {
  clearInterval(timer);
  const onFrame = () =>
    $("backprop").hidden
      ? setRunning(false)
      : requestChanges({ step_count: $("speed").valueAsNumber });
  timer = running ? setInterval(onFrame, FRAME_MILLISECONDS) : null;
  setTexts({ run: running ? "Pause" : "Run" });
}

export async function setUp() {
  iris = await get("iris");
  network = new IrisNetwork($("iris-network"), iris.topology, getNeuronName, selectWeight);
  setUpFlower(iris, show);
  $("descent-sliders").addEventListener("input", show);
  $("run").addEventListener("click", () => setRunning(timer === null));
  const actions = {
    step: () => ({ step_count: pendingChanges.step_count + 1 }),
    reset: () => ({ step_count: 0, reset: true }),
    "new-weights": () => ({ step_count: 0, reset: true, new_weights: true }),
  };
  for (const [id, action] of Object.entries(actions)) {
    $(id).addEventListener("click", () => {
      setRunning(false);
      requestChanges(action());
    });
  }
}

export function show() {
  const learningRate = $("rate").valueAsNumber;
  setTexts({ "rate-value": formatFixed(learningRate), "speed-value": $("speed").value });
  enqueueUpdate(async () => {
    const flower = getFlower(iris);
    const layer = iris.topology.length - 1;
    const weight = selectedWeight ?? { layer, neuron: flower.species, source: 0 };
    const body = { ...flower, ...weight, ...pendingChanges, learning_rate: learningRate };
    pendingChanges = { step_count: 0 };
    const view = await post("iris", { ...body, session: SESSION }).catch((error) => {
      setRunning(false);
      throw error;
    });
    network.show(view);
    showTrace(view, getNeuronName, selectWeight);
    showProgress(view, flower.species);
    showLandscape(view.landscape);
  });
}

function showProgress({ iteration, loss, accuracy, prediction, history, ...view }, species) {
  const confidence = formatPercent(view.activations.at(-1)[prediction], 0);
  setTexts({
    "iris-iteration": formatInteger(iteration),
    "iris-loss": formatFixed(loss, 4),
    "iris-norm": formatFixed(view.gradient_norm, 4),
    "iris-accuracy": formatPercent(accuracy),
    "iris-prediction": `${prediction === species ? "✓" : "✗"} ${iris.names[prediction]}, ${confidence}`,
  });
  drawChart($("iris-history"), {
    label: "The cost at each iteration",
    x: { range: [0, Math.max(iteration, 10)], integer: true },
    y: { title: "cross-entropy" },
    lines: [{ points: history, style: "curve" }],
    dots: [{ point: history.at(-1), style: "current" }],
  });
}

function showLandscape(landscape) {
  const titles = landscape.sources.map(
    (source) => `weight from ${getNeuronName(iris.topology.length - 2, source)}`,
  );
  const [low, high] = landscape.color_range;
  drawLandscape($("landscape"), landscape, titles);
  setTexts({
    "landscape-title": `Cost landscape of ${iris.names[landscape.neuron]}`,
    "landscape-low": formatSignificant(low),
    "landscape-high": formatSignificant(high),
  });
}
