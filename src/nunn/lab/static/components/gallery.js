// Buttons that select the network's input.

import { post } from "../api.js";
import { html } from "../dom.js";
import { createImageCanvas } from "./image.js";

export const fetchSample = (className) => post("sample", className);

/** `onSelect` gets a random image of the clicked class. */
export function drawSamples(element, { sample_classes: classNames }, onSelect) {
  const createButton = (name) =>
    html("button", { onclick: () => fetchSample(name).then(onSelect) }, name);
  element.replaceChildren(...classNames.map(createButton));
}

export function createImageButton(image, index, onclick, caption = null) {
  const label = `Use image ${index + 1} as the input`;
  return html(
    "button",
    { onclick, "data-key": index, "aria-label": label },
    createImageCanvas(image),
    caption,
  );
}
