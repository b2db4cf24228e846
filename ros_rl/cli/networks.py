"""The commands that inspect and convert Q-networks: `network` and `convert`."""

from argparse import Namespace

from ros_rl.cli.console import print_result
from ros_rl.cli.output_checks import check_flag_output
from ros_rl.cli.settings import command_settings
from ros_rl.core.files import write_atomically

_SCOPE = "workspace.* task.* network.* learner.method run.policy"


def network(arguments: Namespace) -> None:
    """Count a Q-network's parameters and floating-point operations."""
    settings = command_settings(arguments, {"run.policy": "scratch"}, _SCOPE)

    from ros_rl.affordance.loading import starting_checkpoint
    from ros_rl.affordance.networks import create_network, restore_network
    from ros_rl.affordance.networks.cost import operation_count, parameter_count

    checkpoint = starting_checkpoint(settings)
    model = restore_network(checkpoint, settings) if checkpoint else create_network(settings)
    name, parameters, operations = model.config.name, parameter_count(model), operation_count(model, settings)
    result = {"network": name, "parameters": parameters, "operations": operations, "device": str(model.device)}
    text = (
        f"{name} on {model.device}: {parameters:,} parameters, "
        f"{operations / 1e9:,.1f} GFLOP for all Q-values of a heightmap"
    )
    print_result(arguments, result, text)


def convert(arguments: Namespace) -> None:
    """Convert DenseNet weights of Good Robot or VPG (Visual Pushing and Grasping) into a checkpoint."""
    settings = command_settings(arguments, {}, f"{_SCOPE} learner.* -run.policy")

    from ros_rl.affordance.networks.snapshots import convert_snapshot
    from ros_rl.store.checkpoint import METADATA_KEY
    from ros_rl.store.outputs import tensor_kind

    check_flag_output(arguments, "out", tensor_kind("a checkpoint", METADATA_KEY))
    checkpoint = convert_snapshot(arguments.snapshot, settings, arguments.command)
    write_atomically(arguments.out, checkpoint.to_bytes())
    method = checkpoint.settings["learner.method"]
    text = f"{arguments.out}: a densenet policy for {checkpoint.task}, by the method {method}"
    print_result(arguments, {"network": checkpoint.network, "task": checkpoint.task, "method": method}, text)
