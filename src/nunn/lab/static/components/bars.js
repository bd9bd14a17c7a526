// A labelled bar per class.

import { html } from "../dom.js";
import { formatFixed } from "../format.js";

export function drawBars(element, bars, highlighted, digits = 3) {
  element.replaceChildren(
    ...bars.map(({ name, value, level }) => {
      const fill = html("i");
      fill.style.width = `${100 * level}%`;
      return html(
        "div",
        { class: name === highlighted && "highlighted" },
        html("b", {}, name),
        html("span", {}, fill),
        html("data", { value }, formatFixed(value, digits)),
      );
    }),
  );
}
