"""The `ros-rl bench` command, which runs one of the benchmarks in `ros_rl.bench`."""

import importlib
from argparse import Namespace

from ros_rl.cli.console import print_progress, print_result
from ros_rl.core.errors import RosRlError, unknown_name_error

# Each benchmark's module and function. They are imported on demand, since some need optional packages.
BENCHMARKS = {
    "heightmap": ("heightmap", "measure_heightmap"),
    "latency": ("latency", "measure_latency"),
    "graph": ("graph", "measure_graph"),
    "force-stop": ("force_stop", "measure_force_stop"),
    "hazards": ("hazards", "measure_hazards"),
    "grasps": ("grasps", "measure_grasps"),
    "arrange": ("arrange", "measure_arrange"),
    "learn": ("learn", "measure_learn"),
    "growth": ("growth", "measure_growth"),
    "densenet": ("densenet", "measure_densenet"),
    "device": ("device", "measure_device"),
    "workers": ("workers", "measure_workers"),
    "language": ("language", "measure_language"),
    "names": ("names", "measure_names"),
    "objects": ("objects", "measure_objects"),
    "intercept": ("intercept", "measure_intercept"),
    "imitation": ("imitation", "measure_imitation"),
    "seeding": ("imitation", "measure_seeding"),
    "skills": ("skills", "measure_skills"),
    "goals": ("goals", "measure_goals"),
    "planner": ("goals", "measure_planner"),
    "gym": ("gym", "measure_gym"),
    "lookahead": ("lookahead", "measure_lookahead"),
    "dynamics": ("dynamics", "measure_dynamics"),
    "imagined": ("imagined", "measure_imagined"),
    "soak": ("soak", "measure_soak"),
    "long-run": ("long_run", "measure_long_run"),
}
RETRAINED = ("language", "names", "skills", "goals", "planner", "lookahead", "dynamics")  # These take --retrain.


def bench(arguments: Namespace) -> None:
    """Run a benchmark: measure speed or success rate against baselines and targets."""
    if arguments.name not in BENCHMARKS:
        raise unknown_name_error("benchmark", arguments.name, BENCHMARKS)
    if arguments.retrain and arguments.name not in RETRAINED:
        raise RosRlError(
            f"'{arguments.name}' has no models to --retrain. Only {', '.join(RETRAINED)} have. Leave the flag out."
        )
    if arguments.objects and arguments.name not in ("names", "objects"):
        raise RosRlError(f"'{arguments.name}' takes no --objects. Only names and objects do. Leave the flag out.")
    module, function = BENCHMARKS[arguments.name]
    measure = getattr(importlib.import_module(f"ros_rl.bench.{module}"), function)
    given = {"retrain": arguments.retrain, "objects": arguments.objects}
    report = measure(print_progress, **{name: value for name, value in given.items() if value})
    lines = [
        f"{check['name']}: {check['value']:g} (target {check['target']:g}, {'met' if check['met'] else 'missed'})"
        for check in report["checks"]
    ]
    lines += [f"{entry['name']}: {entry['value']:g}" for entry in report.get("measurements", ())]
    print_result(arguments, report, "\n".join(lines))
