"""Commands on a network."""

from argparse import Namespace

from ros_rl.cli.output import show
from ros_rl.cli.settings import settings_of
from ros_rl.core.errors import RosRlError
from ros_rl.core.files import write_atomically


def network(arguments: Namespace) -> None:
    """count a network's parameters and operations"""
    settings = settings_of(arguments, {"run.policy": "scratch"})

    from ros_rl.affordance.loading import starting_checkpoint
    from ros_rl.affordance.networks import restored, untrained
    from ros_rl.affordance.networks.cost import operation_count, parameter_count

    checkpoint = starting_checkpoint(settings)
    built = restored(checkpoint, settings) if checkpoint else untrained(settings)
    name, parameters, operations = built.design.name, parameter_count(built), operation_count(built, settings)
    figures = {"network": name, "parameters": parameters, "operations": operations, "device": str(built.device)}
    text = (
        f"{name} on {built.device}: {parameters:,} parameters, {operations / 1e9:,.1f} GFLOP for every value of a map"
    )
    show(arguments, figures, text)


def convert(arguments: Namespace) -> None:
    """turn a DenseNet snapshot of VPG or Good Robot into a checkpoint"""
    settings = settings_of(arguments, {})
    if arguments.out.exists() and arguments.snapshot.exists() and arguments.out.samefile(arguments.snapshot):
        raise RosRlError(f"'{arguments.out}' is the snapshot itself, which would be lost. Give --out another file.")

    from ros_rl.affordance.networks.snapshots import converted_snapshot

    checkpoint = converted_snapshot(arguments.snapshot, settings, arguments.command)
    write_atomically(arguments.out, checkpoint.to_bytes())
    method = checkpoint.settings["learner.method"]
    text = f"{arguments.out}: a densenet policy for {checkpoint.task}, by the method {method}"
    show(arguments, {"network": checkpoint.network, "task": checkpoint.task, "method": method}, text)
