// Shared state: the active model, its inference on the current input, and the preferences.

import { ConnectionError, get, createLatestQueue, post } from "./api.js";

export const state = { model: null, inference: null, preferences: {} };

const events = new EventTarget();
export const on = (name, listener) =>
  events.addEventListener(name, ({ detail }) => listener(detail));
const emit = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

const enqueueInference = createLatestQueue();
let unsavedPreferences = {};
const enqueueSave = createLatestQueue();

function setModel(model) {
  if (model.id === state.model?.id) return;
  state.model = model;
  emit("model", model);
}

export function setInference(inference) {
  state.inference = inference;
  emit("inference", inference);
}

/**
 * `request` fetches an inference. It is repeated for another model, and on undo.
 * With `fromPad`, the input is on the pad already.
 */
export function infer(request, { fromPad = false } = {}) {
  return enqueueInference(async () => {
    if (state.model.image_error) return;
    const inference = await request().catch((error) => {
      if (fromPad || error instanceof ConnectionError) emit("inference-failed");
      throw error;
    });
    // Another window on the same lab may have changed the model.
    if (inference.model_id !== state.model.id) setModel(await get("model"));
    setInference({ ...inference, request, fromPad });
  });
}

export const inferInput = (input) => infer(() => post("predict/input", input));

export async function useModel(model) {
  setModel(model);
  if (state.inference && state.inference.model_id !== model.id)
    await infer(state.inference.request, { fromPad: true });
}

/** Only the changes are sent, so that windows do not overwrite each other's preferences. */
export function savePreferences(changes) {
  Object.assign(state.preferences, changes);
  Object.assign(unsavedPreferences, changes);
  enqueueSave(() => {
    const body = unsavedPreferences;
    unsavedPreferences = {};
    return post("preferences", body);
  });
}
