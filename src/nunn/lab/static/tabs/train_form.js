// The Train tab's form. It holds only the user's overrides; Python resolves and validates them.

import { createLatestQueue, post } from "../api.js";
import { $, html, setTexts } from "../dom.js";
import { on, savePreferences, state } from "../state.js";

// From each key of the request to its control.
const FIELD_IDS = {
  start_from: "start-from",
  data: "data",
  path: "data-path",
  target: "data-target",
  ignore: "data-ignore",
  include: "data-include",
  test_size: "data-test-size",
};
// A trained model fixes these, so their overrides apply only to a new model.
const STRUCTURAL_OPTIONS = ["hidden_layers", "activation", "output_activation"];

const enqueueValidation = createLatestQueue();
const getControls = () => [...$("settings").querySelectorAll("[name]")];
const isNewModel = () => $("start-from").value === "new";
const isLocked = (name) => !isNewModel() && STRUCTURAL_OPTIONS.includes(name);
let overrides = {};

export const getOptionLabel = (name) => $("train-form").elements[name]?.ariaLabel ?? name;

const getFields = () =>
  Object.fromEntries(Object.entries(FIELD_IDS).map(([key, id]) => [key, $(id).value]));

export function getForm() {
  const defaults = isNewModel() && $("data").value === "path" ? { preset: "auto" } : {};
  const entries = Object.entries({ ...defaults, ...overrides }).filter(([name]) => !isLocked(name));
  return { ...getFields(), overrides: Object.fromEntries(entries) };
}

function refreshForm() {
  $("data").querySelector("[value=recorded]").disabled = isNewModel();
  if (isNewModel() && $("data").value === "recorded")
    $("data").value = $("data-path").value ? "path" : "sample";
  $("data-fields").hidden = $("data").value !== "path";
  enqueueValidation(async () => {
    const form = getForm();
    const resolved = await post("settings", form).catch((error) => error);
    const isValid = !(resolved instanceof Error);
    setTexts({ "form-error": isValid ? "" : resolved.message });
    // The seed is drawn anew for each run, unless it is set.
    const values = { ...(isValid && resolved), preset: "", seed: "", ...getForm().overrides };
    for (const control of getControls()) {
      const { name } = control;
      const isTyping = control === document.activeElement && control.tagName === "INPUT";
      // A setting that is missing from a valid response depends on the data.
      if ((isValid || name in values) && !isTyping) control.value = values[name] ?? "";
      control.disabled = isLocked(name);
      control
        .closest(".option")
        .classList.toggle("overridden", name in overrides && !isLocked(name));
    }
  });
}

function saveForm() {
  savePreferences({ train: { ...getFields(), overrides } });
  refreshForm();
}

function handleInput({ target: { name, value } }) {
  if (name === "preset" || (name && value.trim())) overrides[name] = value;
  else delete overrides[name];
  saveForm();
}

export function startFromRun(id) {
  [$("start-from").value, $("data").value] = [id, "recorded"];
  saveForm();
  $("start").focus();
}

export function setStartChoices(runs) {
  const [select, group] = [$("start-from"), $("start-from-runs")];
  const choices = runs.filter(({ kept }) => kept);
  const key = choices.map(({ id }) => id).join();
  if (key === group.dataset.ids) return; // Replacing the options would close an open menu.
  const { value } = select;
  group.dataset.ids = key;
  group.replaceChildren(...choices.map(({ id, name }) => html("option", { value: id }, name)));
  select.value = value;
  if (select.value) return;
  select.value = "new";
  saveForm();
}

export function setUpForm(runs) {
  const saved = state.preferences.train ?? {};
  const names = getControls().map(({ name }) => name);
  overrides = Object.fromEntries(
    Object.entries(saved.overrides ?? {}).filter(([name]) => names.includes(name)),
  );
  setStartChoices(runs);
  for (const [key, id] of Object.entries(FIELD_IDS)) {
    $(id).value = saved[key] ?? "";
    if ($(id).selectedIndex < 0) $(id).selectedIndex = 0;
  }
  $("train-form").addEventListener("input", handleInput);
  $("settings").addEventListener("focusout", ({ target }) => target.value === "" && refreshForm());
  for (const button of $("settings").querySelectorAll(".reset")) {
    button.addEventListener("click", () => {
      delete overrides[button.value];
      saveForm();
    });
  }
  $("defaults").addEventListener("click", () => {
    overrides = {};
    saveForm();
  });
  on("model", refreshForm);
}
