// One neuron as a diagram, with its numbers on it.

import { svg } from "../dom.js";
import { formatFixed } from "../format.js";

const SUM_POSITION = [270, 105];
const OUTPUT_POSITION = [425, 105];

export function drawNeuron(element, values, sum, output) {
  const inputs = [
    {
      position: [50, 35],
      name: "x₁",
      value: values.x1,
      label: "w₁",
      labelY: 42,
      weight: values.w1,
    },
    {
      position: [50, 105],
      name: "x₂",
      value: values.x2,
      label: "w₂",
      labelY: 96,
      weight: values.w2,
    },
    { position: [50, 175], name: "", value: 1, label: "b", labelY: 176, weight: values.b },
  ];
  element.replaceChildren(
    ...inputs.flatMap(({ position, name, value, label, labelY, weight }) => [
      createLink(
        position,
        SUM_POSITION,
        weight < 0 ? "negative" : "positive",
        1 + 2.4 * Math.abs(weight),
      ),
      svg("text", { x: 140, y: labelY, class: "tag" }, `${label} = ${formatFixed(weight)}`),
      createNode(position, 29, name, name ? formatFixed(value) : "1", "input"),
    ]),
    createLink(SUM_POSITION, OUTPUT_POSITION, "plain", 2),
    svg("text", { x: 347, y: 93, class: "tag" }, values.activation),
    createNode(SUM_POSITION, 36, "z", formatFixed(sum, 3), "input"),
    createNode(OUTPUT_POSITION, 36, "a", formatFixed(output, 3), "output"),
  );
}

const createLink = ([x1, y1], [x2, y2], sign, width) =>
  svg("line", { x1, y1, x2, y2, class: `link ${sign}`, "stroke-width": width });

function createNode([x, y], r, name, value, className) {
  return svg(
    "g",
    { class: className, transform: `translate(${x} ${y})` },
    svg("circle", { r }),
    svg("text", { y: -7, class: "tag" }, name),
    svg("text", { y: name ? 13 : 5, class: "value" }, value),
  );
}
