// The browser of trials. Its place is kept in the address, so that a reload or a link comes back to it.
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const runs = data.runs.filter((run) => run.trials.length);
const place = new URLSearchParams(location.hash.slice(1));
let run = runs[place.get("run")] ?? runs[0];
let trial = run?.trials.find((each) => String(each.number) === place.get("trial")) ?? run?.trials.at(-1);
let step = Number(place.get("step")) || 0;

function fill(select, labels, chosen) {
  select.replaceChildren(...labels.map((label, at) => new Option(label, at, false, at === chosen)));
}

function stepButton(each, at) {
  const button = document.createElement("button");
  button.textContent = `${each.good ? "\u2713" : "\u2717"} ${each.primitive}`;
  button.className = each.good ? "good" : "";
  button.setAttribute("aria-pressed", at === step);
  button.onclick = () => go(run, trial, at);
  return button;
}

function show() {
  step = Math.min(Math.max(Math.trunc(step), 0), trial.steps.length - 1);
  const shown = trial.steps[step];
  fill(element("run"), runs.map((each) => each.name), runs.indexOf(run));
  fill(element("trial"), run.trials.map((each) => each.label), run.trials.indexOf(trial));
  element("run").hidden = runs.length < 2;
  element("steps").replaceChildren(...trial.steps.map(stepButton));
  for (const id of ["before", "after", "values"]) {
    element(id).hidden = !shown[id];
    if (shown[id]) element(id).src = shown[id];
  }
  element("text").textContent = shown.text;
  element("by").textContent = trial.by;
  element("browser").hidden = false;
}

function go(...where) {
  [run, trial, step] = where;
  show();
  location.replace(`#run=${runs.indexOf(run)}&trial=${trial.number}&step=${step}`);
}

if (run) {
  element("run").onchange = ({ target }) => go(runs[target.value], runs[target.value].trials.at(-1), 0);
  element("trial").onchange = ({ target }) => go(run, run.trials[target.value], 0);
  addEventListener("keydown", (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by && !event.altKey) {
      event.preventDefault();
      go(run, trial, step + by);
    }
  });
  show();
}
// A reload would close what the reader has opened.
if (data.reload_s) setInterval(() => document.querySelector("details[open]") || location.reload(), data.reload_s * 1000);
