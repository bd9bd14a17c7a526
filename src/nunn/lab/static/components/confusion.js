// The confusion matrix: each cell shows its most confident sample and its count.

import { html, replaceContent } from "../dom.js";
import { formatInteger } from "../format.js";
import { createImageCanvas } from "./image.js";

export function drawConfusion(table, { classes, cells }, selected, onSelect) {
  const cellsByKey = new Map(cells.map((cell) => [`${cell.expected}-${cell.predicted}`, cell]));
  const maxErrorCount = Math.max(
    1,
    ...cells.map(({ expected, predicted, count }) => (expected === predicted ? 0 : count)),
  );

  function createCellButton(expected, predicted) {
    const key = `${expected.index}-${predicted.index}`;
    const cell = cellsByKey.get(key);
    if (!cell) return null;
    const button = html(
      "button",
      {
        class: expected === predicted ? "correct" : "incorrect",
        "data-key": key,
        "aria-label": `${expected.name} predicted as ${predicted.name}: ${cell.count}`,
        "aria-pressed": String(
          cell.expected === selected.expected && cell.predicted === selected.predicted,
        ),
        onclick: () => onSelect(cell),
      },
      cell.images.map((image) => createImageCanvas(image)),
      html("span", {}, formatInteger(cell.count)),
    );
    button.style.setProperty("--fraction", expected === predicted ? 1 : cell.count / maxErrorCount);
    return button;
  }

  const createHeader = ({ name }, scope) => html("th", { scope, title: name }, name);
  replaceContent(
    table,
    html(
      "tr",
      {},
      html("td"),
      classes.map((predicted) => createHeader(predicted, "col")),
    ),
    classes.map((expected) =>
      html(
        "tr",
        {},
        createHeader(expected, "row"),
        classes.map((predicted) => html("td", {}, createCellButton(expected, predicted))),
      ),
    ),
  );
}
