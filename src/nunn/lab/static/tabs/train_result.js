// The actions on the selected run's model: use, predict, save, resume, continue and delete.

import { ApiError, get, post, upload } from "../api.js";
import { $, html, onFileSelected, setTexts } from "../dom.js";
import { formatFixed, formatInteger } from "../format.js";
import { useModel } from "../state.js";
import { startFromRun } from "./train_form.js";
import { formatError, isActive, isRegression } from "./train_status.js";

const CONFLICT = 409;

let shownRun = null;

export function setUpResult(refresh) {
  $("use").addEventListener("click", async () => {
    await useModel(await post(`runs/${shownRun.id}/use`));
    location.hash = "/draw";
  });
  onFileSelected($("predict-file"), $("prediction-input"), downloadPredictions);
  $("continue").addEventListener("click", () => startFromRun(shownRun.id));
  $("resume").addEventListener("click", () => post(`runs/${shownRun.id}/resume`).then(refresh));
  $("delete").addEventListener("click", async () => {
    const { id, name, saved_path: path } = shownRun;
    const text = path ? `Its saved copy, ${path}, stays.` : "Its model has no other copy.";
    if (await confirmAction(`Delete ${name}?`, text, "Delete it")) await post(`runs/${id}/delete`);
    refresh();
  });
  $("result").addEventListener("submit", async (event) => {
    event.preventDefault();
    await saveModel(shownRun.id, $("save-name").value);
    refresh();
    await useModel(await get("model")); // It is renamed if its file was replaced.
  });
}

async function downloadPredictions(file) {
  const { csv, errors } = await upload(`runs/${shownRun.id}/predict`, file, "use nunn-predict");
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  html("a", { href, download: "predictions.csv" }).click();
  URL.revokeObjectURL(href);
  if (errors.length) throw new ApiError(`${errors.length} file(s) were skipped. ${errors[0]}`);
}

async function saveModel(id, name) {
  try {
    await post(`runs/${id}/save`, { name });
  } catch (error) {
    if (error.status !== CONFLICT) throw error;
    if (await confirmAction("Replace this file?", `${error.message}.`, "Replace it"))
      await post(`runs/${id}/save`, { name, overwrite: true });
  }
}

function confirmAction(title, text, action) {
  const dialog = $("confirm");
  setTexts({ "confirm-title": title, "confirm-text": text, "confirm-action": action });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

export function showResult(run, isAnyRunActive) {
  shownRun = run;
  $("result").hidden = !run?.kept || isActive(run);
  if ($("result").hidden) return;
  $("use").hidden = !run.takes_images;
  Object.assign($("resume"), { hidden: !run.is_resumable, disabled: isAnyRunActive });
  setTexts({
    kept: describeKeptEpoch(run),
    saved: run.saved_path ? `Saved as ${run.saved_path}` : "",
  });
}

function describeKeptEpoch(run) {
  const { epoch, validation, test } = run.kept;
  const isSelected = validation && run.settings.keep === "best";
  const text = `The result is epoch ${formatInteger(epoch)}${isSelected ? ", the best on the validation set" : ""}`;
  if (!test) return `${text}. There is no test set.`;
  const error = formatError(run, test.error);
  if (isRegression(run)) return `${text}: test RMSE ${error}, R² ${formatFixed(test.r2, 3)}.`;
  return `${text}: ${error} test error${run.task === "multi_label" ? " (any wrong label counts)" : ""}.`;
}
