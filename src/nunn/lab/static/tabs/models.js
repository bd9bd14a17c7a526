// The card that describes the active model and loads another. It is moved into a dialog on demand.

import { get, post, upload } from "../api.js";
import { $, html, setDefinitions, onFileSelected, replaceContent, setTexts } from "../dom.js";
import { formatFileSize, formatTopology, formatInteger } from "../format.js";
import { on, useModel } from "../state.js";
import { formatError, isRegression } from "./train_status.js";

export function setUp() {
  const dialog = $("models-dialog");
  $("model-chip").addEventListener("click", openDialog);
  $("close-models").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => $("models-container").append($("models")));
  $("load-form").addEventListener("submit", (event) => {
    event.preventDefault();
    loadPath($("model-path").value);
  });
  onFileSelected($("open-model"), $("model-file"), (file) =>
    loadModel(upload("model/upload", file, "type its path instead")),
  );
  $("model-path").addEventListener("input", () => setTexts({ "model-error": "" }));
  on("model", describeModel);
}

async function openDialog() {
  setTexts({ "model-error": "" });
  await refreshStorage();
  $("models-dialog").append($("models"));
  $("models-dialog").showModal();
}

const loadPath = (path) => loadModel(post("model/load", path));

async function loadModel(request) {
  $("models").ariaBusy = true;
  try {
    await useModel(await request);
    $("models-dialog").close();
    await refreshStorage();
  } catch (error) {
    setTexts({ "model-error": error.message });
  } finally {
    $("models").ariaBusy = false;
  }
}

export async function refreshStorage() {
  const { models, recent_data: recent, ...storage } = await get("storage");
  setTexts({
    "model-directory": `Models saved by name are in ${storage.model_directory}`,
    "run-directory": `Runs stay in ${storage.run_directory} until you delete them.`,
  });
  $("recent-data").replaceChildren(...recent.map((value) => html("option", { value })));
  replaceContent(
    $("model-list"),
    models.map(({ name, path, kind, bytes }, index) =>
      html(
        "button",
        { title: path, "data-key": index, onclick: () => loadPath(path) },
        html("b", {}, name),
        html("span", {}, `${kind}, ${formatFileSize(bytes)}`),
      ),
    ),
  );
}

function describeModel(model) {
  setTexts({ "model-error": "" });
  const selectionNote = model.chosen_on === "test" ? " (its epoch was chosen on that set)" : "";
  setTexts({ "model-name": model.name, "model-topology": formatTopology(model.topology) });
  const message = model.image_error
    ? `This tab needs a model that classifies images: ${model.image_error}. Choose another with the button above.`
    : "";
  setTexts({ "draw-image-error": message, "inspect-image-error": message });
  setDefinitions($("model-properties"), {
    "In use": model.name,
    Layers: formatTopology(model.topology),
    Activations: model.activations.join(", "),
    "Weights and biases": formatInteger(model.parameter_count),
    Kind: model.online ? "Mlp, online" : "Matrix, in batches",
    [`Recorded test ${isRegression(model) ? "RMSE" : "error"}`]:
      model.test_error !== null && formatError(model, model.test_error) + selectionNote,
  });
}
