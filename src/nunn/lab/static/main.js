// The page's shell: tabs, theme and error notices.

import { get, ApiError, ConnectionError } from "./api.js";
import { $, ARROW_KEYS } from "./dom.js";
import { savePreferences, state, useModel } from "./state.js";
import * as backprop from "./tabs/backprop.js";
import * as draw from "./tabs/draw.js";
import * as inspect from "./tabs/inspect.js";
import * as models from "./tabs/models.js";
import * as neuron from "./tabs/neuron.js";
import * as train from "./tabs/train.js";

const TABS = { draw, neuron, inspect, backprop, train };
const NAMES = Object.keys(TABS);

function showTab() {
  const selected = NAMES.find((name) => location.hash === `#/${name}`) ?? NAMES[0];
  for (const name of NAMES) {
    $(name).hidden = name !== selected;
    $(`tab-${name}`).setAttribute("aria-selected", name === selected);
    $(`tab-${name}`).tabIndex = name === selected ? 0 : -1;
  }
  TABS[selected].show?.();
}

function setUpTabs() {
  NAMES.forEach((name, index) => {
    const tab = $(`tab-${name}`);
    tab.addEventListener("click", () => (location.hash = `/${name}`));
    tab.addEventListener("keydown", ({ key }) => {
      const step = ARROW_KEYS[key]?.[0];
      if (!step) return;
      const next = $(`tab-${NAMES.at((index + step) % NAMES.length)}`);
      next.focus();
      next.click();
    });
  });
  addEventListener("hashchange", showTab);
  showTab();
}

function toggleTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const current = root.dataset.theme === "auto" ? system : root.dataset.theme;
  const other = current === "dark" ? "light" : "dark";
  root.dataset.theme = other === system ? "auto" : other;
  savePreferences({ theme: root.dataset.theme });
}

function showNotice(event) {
  const error = event.error ?? event.reason;
  if (!error) return;
  if (error instanceof ApiError) event.preventDefault(); // Keep expected errors out of the console.
  if (error instanceof ConnectionError) return; // That has its own, persistent banner.
  $("notice").hidden = false;
  $("notice").firstChild.textContent = error.message;
}

addEventListener("error", showNotice);
addEventListener("unhandledrejection", showNotice);
// A notice is about the last action, so the next one dismisses it.
for (const name of ["click", "input", "keydown", "drop", "paste"])
  addEventListener(name, () => ($("notice").hidden = true), { capture: true });
$("theme").addEventListener("click", toggleTheme);

const [model, storage] = await Promise.all([get("model"), get("storage")]);
state.preferences = storage.preferences;
await Promise.all([models, ...Object.values(TABS)].map((view) => view.setUp()));
await useModel(model);
setUpTabs();
// Another window on the same lab may have changed the model.
addEventListener("focus", () => get("model").then(useModel));
