// The Backpropagation tab's flower: one from the data, or one set with the sliders.

import { $, html, setTexts } from "../dom.js";
import { formatFixed } from "../format.js";

const INITIAL_ROW = 61;
const getSlider = (index) => $(`measure-${index}`);

export function getFlower({ features }) {
  const measurements = features.map((_, index) => getSlider(index).valueAsNumber);
  return { measurements, species: Number($("species").value) };
}

export function setUpFlower(
  { features, names, measurements, species, minimums, maximums },
  onChange,
) {
  const createOption = (text, value) => html("option", { value }, text);
  const showMeasurements = () =>
    features.forEach((_, index) =>
      setTexts({
        [`measure-${index}-value`]: `${formatFixed(getSlider(index).valueAsNumber, 1)} cm`,
      }),
    );

  function loadRow(row) {
    $("flower").value = row;
    $("species").value = species[row];
    measurements[row].forEach((length, index) => (getSlider(index).value = length));
    showMeasurements();
  }

  $("species").append(...names.map(createOption));
  $("flower").append(
    html("option", { value: "", disabled: true }, "Your own flower"),
    ...species.map((label, row) => createOption(`No. ${row + 1}: ${names[label]}`, row)),
  );
  features.forEach((name, index) => {
    Object.assign(getSlider(index), { min: minimums[index], max: maximums[index] });
    getSlider(index).labels[0].textContent = name;
  });
  loadRow(INITIAL_ROW);

  $("flower-card").addEventListener("input", ({ target }) => {
    if (target === $("flower")) loadRow(target.value);
    else $("flower").value = "";
    showMeasurements();
    onChange();
  });
  $("random-flower").addEventListener("click", () => {
    loadRow(Math.floor(Math.random() * species.length));
    onChange();
  });
}
