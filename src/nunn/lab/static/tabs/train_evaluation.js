// The selected run's predictions on its test set: a confusion matrix, a table or scatter plots.

import { get, post } from "../api.js";
import { drawChart } from "../components/chart.js";
import { drawConfusion } from "../components/confusion.js";
import { createImageButton } from "../components/gallery.js";
import { $, createTableRow, html, replaceContent, setTexts } from "../dom.js";
import { formatInteger, formatPercent } from "../format.js";
import { inferInput, useModel } from "../state.js";

const VIEWS = { classification: showMatrix, multi_label: showLabels, regression: showTargets };

let displayed = {}; // The run's id and the evaluated epoch.
let selectedCell = null; // Until a cell is clicked, the most frequent error is shown.

export async function showEvaluation(run) {
  const [id, epoch] = [run?.id, run?.kept?.epoch];
  if (id === displayed.id && epoch === displayed.epoch) return;
  if (id !== displayed.id) {
    selectedCell = null;
    $("evaluation").hidden = true;
  }
  const evaluation = run?.kept ? await get(`runs/${id}/evaluation`) : {};
  displayed = { id, epoch: evaluation.epoch };
  $("evaluation").hidden = !evaluation.task && !evaluation.error;
  setTexts({ "evaluation-note": evaluation.error ?? "" });
  for (const task of Object.keys(VIEWS)) $(`evaluation-${task}`).hidden = task !== evaluation.task;
  await VIEWS[evaluation.task]?.(evaluation, run);
}

/** `selection` says how the `count` that are shown were chosen, if they are not all. */
function showNote({ epoch, output_count: total }, text, count, selection) {
  const subset =
    count < total ? ` These are the ${count} of ${formatInteger(total)} with ${selection}.` : "";
  setTexts({
    "evaluation-note": `Epoch ${formatInteger(epoch)}, on the test set. ${text}${subset}`,
  });
}

async function showMatrix(evaluation, run) {
  const { classes, cells } = evaluation;
  const errors = cells.filter(({ expected, predicted }) => expected !== predicted);
  const isSelected = ({ expected, predicted }) =>
    expected === selectedCell?.expected && predicted === selectedCell.predicted;
  const cell = cells.find(isSelected) ?? errors.sort((a, b) => b.count - a.count)[0] ?? cells[0];
  showNote(
    evaluation,
    "Rows are the true classes, and columns the predictions.",
    classes.length,
    "the most errors",
  );
  drawConfusion($("confusion"), evaluation, cell ?? {}, (clicked) => {
    selectedCell = clicked;
    showMatrix(evaluation, run);
  });
  if (cell) await showCell(evaluation, run, cell);
}

async function showCell({ classes, epoch }, run, { expected, predicted, count }) {
  const getName = (classIndex) => classes.find(({ index }) => index === classIndex).name;
  const images = await post(`runs/${run.id}/cell`, { expected, predicted, epoch });
  const subset = images.length < count ? `The ${images.length} most confident ones. ` : "";
  const hint = run.takes_images ? "Click one to open it in the Draw tab, with this model." : "";
  const frequency = count === 1 ? "once" : `${formatInteger(count)} times`;
  setTexts({
    "cell-title": `${getName(expected)} predicted as ${getName(predicted)}, ${frequency}`,
    "cell-note": images.length ? subset + hint : "",
  });
  async function openImage(image) {
    await useModel(await post(`runs/${run.id}/use`, { epoch }));
    await inferInput(image);
    location.hash = "/draw";
  }
  $("cell").inert = !run.takes_images;
  replaceContent(
    $("cell"),
    images.map((image, index) => createImageButton(image, index, () => openImage(image))),
  );
}

function showLabels(evaluation) {
  const formatRatio = (count, total) => (total ? formatPercent(count / total) : "–");
  const rows = evaluation.labels.map(({ name, counts }) => {
    const [[, falsePositives], [falseNegatives, truePositives]] = counts;
    return createTableRow(
      name,
      ...[truePositives, falsePositives, falseNegatives].map(formatInteger),
      formatRatio(truePositives, truePositives + falsePositives),
      formatRatio(truePositives, truePositives + falseNegatives),
    );
  });
  showNote(evaluation, "Each label is a separate yes or no.", rows.length, "the most errors");
  replaceContent($("label-table").tBodies[0], rows);
}

function showTargets(evaluation) {
  const { targets } = evaluation;
  const charts = targets.map(() => html("div", { class: "chart" }));
  showNote(
    evaluation,
    "An exact prediction lies on the line.",
    targets.length,
    "the highest variance",
  );
  $("target-charts").replaceChildren(...charts);
  targets.forEach(({ name, points }, index) => {
    const [low, high] = [Math.min(...points.flat()), Math.max(...points.flat())];
    const margin = (high - low) / 20 || 1;
    const range = [low - margin, high + margin];
    drawChart(charts[index], {
      label: `The predicted against the true ${name}`,
      x: { range, title: `true ${name}` },
      y: { range, title: "predicted" },
      lines: [{ points: range.map((value) => [value, value]), style: "identity dashed" }],
      dots: points.map((point) => ({ point, style: "sample" })),
    });
  });
}
