// The Iris network, with every neuron's activation and error. Neurons and links can be selected.

import { drawOnResize, setAttributes, svg } from "../dom.js";
import { formatFixed, formatSignificant } from "../format.js";
import { toCssColor, activationColormap } from "./colormaps.js";

const TITLES = ["inputs", "hidden 1", "hidden 2", "softmax"];
const TOP = 26;

/** Created once and updated in place, so that redrawing drops no click or focus. */
export class IrisNetwork {
  #neurons = [];
  #links = [];

  /** `onSelect` gets { layer, neuron }, and for a link also its source. */
  constructor(element, topology, getNeuronName, onSelect) {
    Object.assign(this, { element, topology });
    topology.forEach((size, layer) => {
      for (let neuron = 0; neuron < size; neuron++) {
        const select = () => layer && onSelect({ layer, neuron });
        const name = getNeuronName(layer, neuron);
        const role = layer ? { role: "button", tabindex: 0, "aria-label": name } : {};
        const group = svg(
          "g",
          { ...role, onclick: select, onkeydown: (event) => isActivationKey(event) && select() },
          svg("circle", { r: 21 }),
          svg("text", { y: 4, class: "value" }),
          svg("text", { y: 37, class: "tag error" }),
          svg("text", { y: -28, class: "tag name" }, layer % (topology.length - 1) ? "" : name),
        );
        this.#neurons.push({ layer, neuron, group });
        for (let source = 0; source < (topology[layer - 1] ?? 0); source++) {
          const onclick = () => onSelect({ layer, neuron, source });
          const hitArea = svg("line", { onclick, class: "hit-area" });
          this.#links.push({ layer, neuron, source, hitArea, line: svg("line", { onclick }) });
        }
      }
    });
    this.titles = TITLES.map((title) => svg("text", { y: 12, class: "title" }, title));
    // All hit areas lie below all visible lines, so that a click on a line selects that line.
    const links = ["hitArea", "line"].map((part) => this.#links.map((link) => link[part]));
    const parts = [this.titles, links, this.#neurons.map(({ group }) => group)];
    element.append(svg("svg", { role: "group", "aria-label": "The Iris network" }, parts));
    drawOnResize(element, () => this.#layOut());
  }

  #layOut() {
    const { clientWidth: width, clientHeight: height } = this.element;
    const margin = Math.max(38, width / 11);
    const x = (layer) => margin + (layer * (width - 2 * margin)) / (this.topology.length - 1);
    const y = (layer, neuron) => TOP - 8 + ((neuron + 0.5) * (height - TOP)) / this.topology[layer];
    this.titles.forEach((title, layer) => title.setAttribute("x", x(layer)));
    for (const { layer, neuron, group } of this.#neurons) {
      group.setAttribute("transform", `translate(${x(layer)} ${y(layer, neuron)})`);
    }
    for (const { layer, neuron, source, line, hitArea } of this.#links) {
      for (const element of [line, hitArea]) {
        setAttributes(element, { x1: x(layer - 1), y1: y(layer - 1, source) });
        setAttributes(element, { x2: x(layer), y2: y(layer, neuron) });
      }
    }
  }

  show({ activations, deltas, weights, trace }) {
    const isSelected = ({ layer, neuron }) => layer === trace.layer && neuron === trace.neuron;
    for (const { layer, neuron, group } of this.#neurons) {
      const [circle, value, error] = group.children;
      const activation = activations[layer][neuron];
      circle.style.fill = toCssColor(activationColormap(activation));
      value.textContent = formatFixed(activation);
      value.classList.toggle("on-dark", activation < 0.45);
      if (!layer) continue;
      error.textContent = `δ ${formatSignificant(deltas[layer - 1][neuron], 2)}`;
      group.setAttribute("aria-pressed", isSelected({ layer, neuron }));
    }
    for (const link of this.#links) {
      const weight = weights[link.layer - 1][link.neuron][link.source];
      const emphasis = !isSelected(link) ? "faint" : link.source === trace.source ? "traced" : "";
      const width = (emphasis === "traced" ? 3 : 1.5) + Math.min(0.6 * Math.abs(weight), 5);
      const sign = weight < 0 ? "negative" : "positive";
      setAttributes(link.line, { class: `link ${sign} ${emphasis}`, "stroke-width": width });
    }
  }
}

function isActivationKey(event) {
  if (event.key !== "Enter" && event.key !== " ") return false;
  event.preventDefault();
  return true;
}
