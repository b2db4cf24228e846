"""`ros-rl bench`."""

import importlib
from argparse import Namespace

from ros_rl.cli.output import progress, show
from ros_rl.core.errors import RosRlError, unknown_name

# Each one's module in ros_rl.bench, and its function.
BENCHMARKS = {
    "heightmap": ("heightmap", "measure_heightmap"),
    "latency": ("latency", "measure_latency"),
    "graph": ("graph", "measure_graph"),
    "force-stop": ("force_stop", "measure_force_stop"),
    "hazards": ("hazards", "measure_hazards"),
    "learn": ("learn", "measure_learn"),
    "growth": ("growth", "measure_growth"),
    "device": ("device", "measure_device"),
    "workers": ("workers", "measure_workers"),
    "language": ("language", "measure_language"),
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
RETRAINED = ("language", "skills", "goals", "planner", "lookahead", "dynamics")


def bench(arguments: Namespace) -> None:
    """measure speed or skill against its target"""
    if arguments.name not in BENCHMARKS:
        raise unknown_name("benchmark", arguments.name, BENCHMARKS)
    if arguments.retrain and arguments.name not in RETRAINED:
        raise RosRlError(f"Only {', '.join(RETRAINED)} have models to --retrain. Leave the flag out.")
    module, function = BENCHMARKS[arguments.name]
    measure = getattr(importlib.import_module(f"ros_rl.bench.{module}"), function)
    result = measure(progress, retrain=True) if arguments.retrain else measure(progress)
    lines = [
        f"{check['name']}: {check['value']:g} (target {check['target']:g}, {'met' if check['met'] else 'missed'})"
        for check in result["checks"]
    ]
    show(arguments, result, "\n".join(lines))
