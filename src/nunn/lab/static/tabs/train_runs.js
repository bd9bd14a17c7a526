// The list of runs, and the comparison of the checked ones with the selected one.

import { get } from "../api.js";
import { $, createTableRow, html, replaceContent } from "../dom.js";
import { formatInteger, formatTopology } from "../format.js";
import { getOptionLabel } from "./train_form.js";
import { formatError, isActive, isRegression } from "./train_status.js";

const checkedIds = new Set();
const cache = new Map();

const formatTestError = (run) =>
  run.kept?.test
    ? `${isRegression(run) ? "RMSE " : ""}${formatError(run, run.kept.test.error)}`
    : "–";

export function showRunList(runs, selectedId, onSelect, onCheck) {
  function createRow(run) {
    const { id, name } = run;
    const onchange = () => {
      if (!checkedIds.delete(id)) checkedIds.add(id);
      onCheck();
    };
    const checkbox = {
      type: "checkbox",
      "aria-label": `Compare ${name}`,
      checked: checkedIds.has(id),
    };
    const button = { "aria-pressed": String(id === selectedId), onclick: () => onSelect(id) };
    return createTableRow(
      html("button", { ...button, "data-key": id }, name),
      html("input", { ...checkbox, onchange, "data-key": `check-${id}` }),
      formatTestError(run),
      run.warning ? "no better than chance" : run.state,
      formatTopology(run.topology),
      html("span", { title: run.data }, run.data),
    );
  }
  $("runs-card").hidden = !runs.length;
  replaceContent($("runs").tBodies[0], runs.map(createRow));
}

/** Returns the checked runs or, if there are none, the previous run on the same data. */
export function fetchComparedRuns(runs, selected) {
  const checked = runs.filter(({ id }) => checkedIds.has(id) && id !== selected?.id);
  const previous = runs.find(
    ({ number, data }) => number < selected.number && data === selected.data,
  );
  return Promise.all((checked.length || !previous ? checked : [previous]).map(fetchRun));
}

async function fetchRun(summary) {
  const key = JSON.stringify(summary);
  if (isActive(summary) || cache.get(summary.id)?.key !== key)
    cache.set(summary.id, { key, run: await get(`runs/${summary.id}`) });
  return cache.get(summary.id).run;
}

export function showComparison(selected, compared) {
  $("comparison").hidden = !compared.length;
  if (!compared.length) return;
  const runs = [selected, ...compared];
  const getTexts = (getText) => runs.map((run) => getText(run) ?? "–");
  const differences = [
    ["Data", getTexts((run) => run.data)],
    ["Started from", getTexts((run) => run.base_name || "new weights")],
    ...Object.keys(selected.settings).map((name) => [
      getOptionLabel(name),
      getTexts((run) => run.settings[name]),
    ]),
  ].filter(([, texts]) => new Set(texts).size > 1);
  const rows = [
    ["Test error", getTexts(formatTestError)],
    ["Kept epoch", getTexts((run) => run.kept && formatInteger(run.kept.epoch))],
    ...differences,
  ];
  const headers = ["Comparison", ...runs.map(({ name }) => name)];
  replaceContent(
    $("comparison"),
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        headers.map((text) => html("th", { scope: "col" }, text)),
      ),
    ),
    html(
      "tbody",
      {},
      rows.map(([label, texts]) => createTableRow(label, ...texts)),
    ),
  );
}
