// The report's step-by-step trial browser. The selection is kept in the URL's fragment, so that a reload or a link
// returns to it. browser.py makes the data.
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const runs = data.runs.filter((run) => run.trials.length);
const selection = new URLSearchParams(location.hash.slice(1));
let run = runs[selection.get("run")] ?? runs[0];
let trial = run?.trials.find((each) => String(each.number) === selection.get("trial")) ?? run?.trials.at(-1);
let stepIndex = Number(selection.get("step")) || 0;

function fillOptions(select, labels, selectedIndex) {
  select.replaceChildren(...labels.map((label, index) => new Option(label, index, false, index === selectedIndex)));
}

function stepButton(step, index) {
  const button = document.createElement("button");
  button.textContent = `${step.succeeded ? "\u2713" : "\u2717"} ${step.primitive}`;
  button.className = step.succeeded ? "succeeded" : "";
  button.setAttribute("aria-pressed", index === stepIndex);
  button.onclick = () => selectStep(run, trial, index);
  return button;
}

function render() {
  stepIndex = Math.min(Math.max(Math.trunc(stepIndex), 0), trial.steps.length - 1);
  const step = trial.steps[stepIndex];
  fillOptions(element("run"), runs.map((each) => each.name), runs.indexOf(run));
  fillOptions(element("trial"), run.trials.map((each) => each.label), run.trials.indexOf(trial));
  element("run").hidden = runs.length < 2;
  element("steps").replaceChildren(...trial.steps.map(stepButton));
  for (const id of ["before", "after", "values"]) {
    element(id).hidden = !step[id];
    if (step[id]) element(id).src = step[id];
  }
  element("text").textContent = step.text;
  element("values-caption").textContent = trial.values_caption;
  element("browser").hidden = false;
}

function selectStep(newRun, newTrial, newStepIndex) {
  [run, trial, stepIndex] = [newRun, newTrial, newStepIndex];
  render();
  location.replace(`#run=${runs.indexOf(run)}&trial=${trial.number}&step=${stepIndex}`);
}

if (run) {
  element("run").onchange = ({ target }) => selectStep(runs[target.value], runs[target.value].trials.at(-1), 0);
  element("trial").onchange = ({ target }) => selectStep(run, run.trials[target.value], 0);
  addEventListener("keydown", (event) => {
    const offset = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (offset && !event.altKey) {
      event.preventDefault();
      selectStep(run, trial, stepIndex + offset);
    }
  });
  render();
}
// A page that follows a live run reloads itself, unless that would close a section that the reader has opened.
if (data.reload_s) setInterval(() => document.querySelector("details[open]") || location.reload(), data.reload_s * 1000);
