// The Draw tab.

import { post, upload } from "../api.js";
import { $, drawOnResize, onFileSelected, replaceContent, setTexts } from "../dom.js";
import { drawBars } from "../components/bars.js";
import { createImageButton, drawSamples } from "../components/gallery.js";
import { drawNetwork } from "../components/network.js";
import { Pad } from "../components/pad.js";
import { paintImage } from "../components/image.js";
import { formatFixed } from "../format.js";
import { on, savePreferences, infer, inferInput, setInference, state } from "../state.js";

const getBrush = () => ({
  size: $("brush").valueAsNumber,
  intensity: $("intensity").valueAsNumber,
});

let pad;

function inferPad() {
  const postCanvas = () => post("predict/canvas", $("pad").toDataURL().split(",")[1]);
  infer(pad.source ?? postCanvas, { fromPad: true });
}

function inferImage(file) {
  location.hash = "/draw";
  infer(() => upload("predict/image", file, "scale it down"));
}

function showBrush() {
  setTexts({ "brush-value": getBrush().size, "intensity-value": `${getBrush().intensity}%` });
}

function showInference(inference) {
  // Draw this first: after the DOM changes, measuring its canvas would force a layout.
  drawNetwork($("network"), state.model, inference);
  const { prediction, outputs, input, text = prediction, characters = [] } = inference;
  const predicted = outputs.find(({ name }) => name === prediction);
  const caption = text === "?" ? "not a digit" : `output ${formatFixed(predicted?.value ?? 0, 3)}`;
  showPrediction(text, characters.length > 1 ? `${characters.length} characters` : caption);
  paintImage($("network-input"), input);
  drawBars($("outputs"), outputs, prediction);
  showCharacters(inference, characters.length > 1 ? characters : []);
}

function showPrediction(text, caption) {
  setTexts({
    prediction: text ?? "–",
    "pad-prediction": text ?? "",
    confidence: text ? caption : "no ink",
  });
  $("prediction").style.setProperty("--length", text?.length ?? 1);
  $("pad-hint").hidden = text !== null;
}

/** The network and the outputs show one character of a number, and these buttons select it. */
function showCharacters({ text, selected, request }, characters) {
  async function selectCharacter(index) {
    const inference = await post("predict/input", characters[index].input);
    setInference({ ...inference, text, characters, selected: index, request, fromPad: true });
  }
  const buttons = characters.map(({ input, prediction }, index) => {
    const button = createImageButton(input, index, () => selectCharacter(index), prediction);
    button.ariaPressed = String(index === selected);
    return button;
  });
  $("characters").hidden = !buttons.length;
  replaceContent($("characters"), buttons);
}

function clearInference() {
  state.inference = null;
  showPrediction("–", "no prediction");
  for (const id of ["outputs", "characters"]) $(id).replaceChildren();
  for (const id of ["network", "network-input"]) $(id).getContext("2d").reset();
  drawOnResize($("network"), () => {});
}

export function setUp() {
  pad = new Pad($("pad"), $("pad-pen"), getBrush, inferPad);
  $("clear").addEventListener("click", () => pad.clear());
  $("undo").addEventListener("click", () => pad.undo());
  for (const id of ["brush", "intensity"]) {
    $(id).value = state.preferences[id] ?? $(id).value;
    $(id).addEventListener("input", showBrush);
    $(id).addEventListener("change", () => savePreferences({ [id]: $(id).value }));
  }
  showBrush();

  onFileSelected($("open-image"), $("image-file"), inferImage);
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", handleTransfer);
  addEventListener("paste", handleTransfer);

  on("model", (model) => drawSamples($("draw").querySelector(".samples"), model, inferInput));
  on("inference", (inference) => {
    const images = inference.characters?.map(({ input }) => input) ?? [inference.input];
    if (!inference.fromPad) pad.show(images, inference.request);
    showInference(inference);
  });
  on("inference-failed", clearInference);
}

function handleTransfer(event) {
  const [file] = (event.dataTransfer ?? event.clipboardData).files;
  if (!file) return;
  event.preventDefault();
  inferImage(file);
}

export function show() {
  if (!state.inference) inferPad();
}
