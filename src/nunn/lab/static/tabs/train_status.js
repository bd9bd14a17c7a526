// The selected run's state, its latest metrics and its learning curves.

import { drawChart } from "../components/chart.js";
import { $, html, replaceContent, setDefinitions, setTexts } from "../dom.js";
import {
  formatFixed,
  formatInteger,
  formatPercent,
  formatSignificant,
  formatTopology,
} from "../format.js";
import { getOptionLabel } from "./train_form.js";

const ACTIVE_STATES = {
  loading: "Loading the data…",
  starting: "Starting (the very first run compiles for some seconds)…",
  training: "Training…",
  stopping: "Stopping after this epoch…",
};
const FINAL_STATES = {
  finished: "Finished",
  stopped: "Stopped",
  failed: "Failed",
  interrupted: "Interrupted",
};
const COMPARISON_STYLE_COUNT = 4;

export const isActive = (run) => run.state in ACTIVE_STATES;
export const isRegression = (run) => run?.task === "regression";

/** A regression's error is its RMSE; that of other tasks is the fraction of wrong samples. */
export const formatError = (run, error) =>
  isRegression(run) ? formatSignificant(error, 4) : formatPercent(error, 2);

export function showStatus(run) {
  const { progress, settings = {}, topology = [], warning = "" } = run ?? {};
  const state = run ? (ACTIVE_STATES[run.state] ?? FINAL_STATES[run.state]) : "Ready to train";
  const details = [
    formatTopology(topology),
    run?.base_name && `from ${run.base_name}`,
    run?.backend,
    settings.seed && `seed ${settings.seed}`,
    run?.data,
  ];
  Object.assign($("progress"), { max: settings.epochs ?? 1, value: progress?.epoch ?? 0 });
  setTexts({
    "run-name": run ? `${run.name}:` : "",
    "run-state": warning ? `${state}, no better than chance` : state,
    "run-details": details.filter(Boolean).join(" · "),
    "run-error": run?.error || warning,
  });
  $("run-notes").hidden = !run?.notes.length;
  replaceContent($("run-notes"), run?.notes.map((note) => html("li", {}, note)) ?? []);
  const labelled = Object.entries(settings).map(([name, text]) => [getOptionLabel(name), text]);
  $("run-settings").parentElement.hidden = !labelled.length;
  setDefinitions($("run-settings"), Object.fromEntries(labelled));
  showMetrics(run, progress ?? {});
}

function showMetrics(run, { epoch, seconds, train, test }) {
  const formatQuality = ({ error }) => formatError(run, isRegression(run) ? error : 1 - error);
  const [trainName, testName] = isRegression(run) ? ["RMSE", "RMSE"] : ["accuracy", "error"];
  const hasEpoch = epoch !== undefined;
  setDefinitions($("run-metrics"), {
    Epoch: hasEpoch
      ? `${formatInteger(epoch)} of ${formatInteger(Number(run.settings.epochs))}`
      : "–",
    "Training loss": train ? formatSignificant(train.loss) : "–",
    [`Training ${trainName}`]: train ? formatQuality(train) : "–",
    "Test loss": test ? formatSignificant(test.loss) : "–",
    [`Test ${testName}`]: test ? formatError(run, test.error) : "–",
    "Training time": hasEpoch ? `${formatFixed(seconds, 2)} s` : "–",
  });
}

export function showCharts(run, compared) {
  const createLines = (metric) =>
    Object.entries(run?.progress?.curves[metric] ?? {}).map(([name, points]) => ({
      name,
      style: name,
      points,
    }));
  const comparedLines = compared
    .filter((other) => other.progress && isRegression(other) === isRegression(run))
    .map((other, index) => ({
      name: other.name,
      style: `compared compared-${index % COMPARISON_STYLE_COUNT}`,
      points: other.progress.curves.error.test,
    }));
  const errorAxis = isRegression(run)
    ? { title: "RMSE", format: formatSignificant }
    : { title: "error", format: formatPercent, percent: true };
  const lossAxis = {
    title: run?.settings.cost?.replace("_", "-") ?? "loss",
    format: formatSignificant,
  };
  const minEpochCount = Math.min(10, run?.settings.epochs ?? 10);
  setTexts({ "error-title": isRegression(run) ? "Root mean squared error" : "Error rate" });
  drawCurves("loss", lossAxis, createLines("loss"), minEpochCount);
  drawCurves("error", errorAxis, [...createLines("error"), ...comparedLines], minEpochCount);
}

function drawCurves(metric, y, allLines, minEpochCount) {
  const lines = allLines.filter(({ points }) => points.length);
  const epochCount = Math.max(minEpochCount, ...lines.map(({ points }) => points.at(-1)[0]));
  drawChart($(`${metric}-chart`), {
    label: `The ${metric} at each epoch`,
    x: { range: [0, epochCount], title: "epoch", integer: true },
    y: { log: true, ...y },
    lines,
  });
}
