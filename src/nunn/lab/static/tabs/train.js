// The Train tab: starts runs, and polls the list of runs and the selected one.

import { createLatestQueue, get, post } from "../api.js";
import { $, setTexts } from "../dom.js";
import { refreshStorage } from "./models.js";
import { showEvaluation } from "./train_evaluation.js";
import { getForm, setStartChoices, setUpForm } from "./train_form.js";
import { setUpResult, showResult } from "./train_result.js";
import { fetchComparedRuns, showComparison, showRunList } from "./train_runs.js";
import { isActive, showCharts, showStatus } from "./train_status.js";

const POLL_MILLISECONDS = 200;

const enqueuePoll = createLatestQueue();
let timer;
let selectedId = null; // Each window has its own. null selects the latest run.
let activeId = null;

export async function setUp() {
  setUpForm(await get("runs"));
  setUpResult(show);
  $("train-form").addEventListener("submit", startRun);
  $("stop").addEventListener("click", () => post(`runs/${activeId}/stop`).then(pollRuns));
  addEventListener("focus", () => $("train").hidden || show());
}

async function startRun(event) {
  event.preventDefault();
  try {
    setTexts({ "form-error": "" });
    selectRun((await post("runs", getForm())).id);
    $("run-state").scrollIntoView({ block: "nearest" });
  } catch (error) {
    setTexts({ "form-error": error.message });
  }
}

function selectRun(id) {
  selectedId = id;
  pollRuns();
}

export function show() {
  refreshStorage();
  pollRuns();
}

/** A run that failed before its first epoch is not listed; its error belongs to the form. */
async function fetchSelectedRun(runs, id) {
  if (runs.some((run) => run.id === id)) return get(`runs/${id}`);
  const failed = id && (await get(`runs/${id}`).catch(() => null));
  if (failed?.error) setTexts({ "form-error": failed.error });
  return runs.length ? get(`runs/${runs[0].id}`) : null;
}

function pollRuns() {
  enqueuePoll(async () => {
    clearTimeout(timer);
    const id = selectedId;
    const runs = await get("runs");
    const run = await fetchSelectedRun(runs, id);
    const compared = await fetchComparedRuns(runs, run);
    if (id !== selectedId) return; // Another poll is pending.
    selectedId = run?.id ?? null;
    activeId = runs.find(isActive)?.id ?? null;
    $("start").disabled = Boolean(activeId);
    $("stop").disabled = !activeId;
    setStartChoices(runs);
    showRunList(runs, selectedId, selectRun, pollRuns);
    showComparison(run, compared);
    showStatus(run);
    showCharts(run, compared);
    showResult(run, Boolean(activeId));
    if (activeId && !$("train").hidden) timer = setTimeout(pollRuns, POLL_MILLISECONDS);
    await showEvaluation(run);
  });
}
