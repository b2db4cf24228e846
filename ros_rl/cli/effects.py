"""Which settings can have an effect on which command.

A scope is a text of patterns for setting names. The last pattern that matches decides, and one that begins with a
minus sign excludes. Only flags and --set are held to it, since one settings file serves many commands and nodes.
"""

from fnmatch import fnmatchcase

from ros_rl.core.learning_settings import BUILDING
from ros_rl.core.settings import Settings

ARM = (
    "workspace.* robot.* gripper.* -robot.*_topic -robot.*_action -robot.status_controller -gripper.joint "
    "-gripper.action_type -gripper.pin -gripper.closes_high -gripper.travel_s -gripper.*_v"
)
EXECUTOR = (
    f"{ARM} primitives.* safety.* -safety.heartbeat_s -safety.tf_tolerance_m -safety.resume_s -safety.simulated "
    "-safety.self_enable -safety.slow_* robot.wrench_topic"
)
SIMULATOR = (
    f"{EXECUTOR} task.* reset.* run.seed camera*.preset camera*.*_topic camera*.pose camera*.on_wrist "
    "camera.background camera.agreement_m sim.* -sim.real_time -sim.frame_rate_hz -sim.parallel_gripper "
    "-sim.driver_lag_s -sim.film -sim.mishaps -sim.skill_failures"
)
SKILLS = "skills.* -skills.name sim.mishaps sim.skill_failures network.device"
POLICY = (
    f"{EXECUTOR} task.* imitation.* run.policy run.seed network.device learner.masks learner.tolerance_m "
    "learner.retry_temperature learner.rescue_after"
)
LEARNER = f"{POLICY} network.* learner.*"
CAMERA_BAG = "workspace.* camera* -camera.timeout_s source.remap"
# A bag of other software also gives the arm's motions. These come after ARM, which excludes the drivers' names.
BAG = f"{ARM} {CAMERA_BAG} task.* robot.joint_topic robot.status_controller gripper.* primitives.push_length_m"
SOURCES = f"{BAG} source.*"
RUN = "run.folder run.cell run.reserve_mb"
WORKERS = "run.workers run.ray"
LIVE = "workspace.* camera* robot.* gripper.* primitives.* safety.* reset.* run.timeout_s"


def in_scope(name: str, scope: str) -> bool:
    matching = [pattern for pattern in scope.split() if fnmatchcase(name, pattern.removeprefix("-"))]
    return bool(matching) and not matching[-1].startswith("-")


def ruled_out(name: str, settings: Settings) -> str:
    """Return why the other settings leave this one without effect, as 'with ...'; empty if they do not."""
    task, sim, robot, learner, agent = settings.task, settings.sim, settings.robot, settings.learner, settings.agent
    heaps = "task.*_objects task.*_packs"
    # An environment or a skill sets the table itself, whatever task.name says.
    played = "" if agent.env or settings.skills.name else task.name
    rules = [
        ("task.blocks", played == "clear", "with the task 'clear'"),
        ("task.block_size_m", played == "clear" and not sim.blocks, "with the task 'clear'"),
        (heaps, played in BUILDING, f"with the task '{played}'"),
        (heaps, bool(sim.scenes or sim.blocks), "with scene files or sim.blocks"),
        ("task.eval_objects", task.eval_packs, "with task.eval_packs"),
        ("sim.blocks", played == "unstack", "with the task 'unstack'"),
        ("sim.scenes", bool(sim.blocks), "with sim.blocks"),
        ("sim.board_square_m", sim.board == "none", "without sim.board"),
        ("robot.side robot.arm_mount", robot.model != "baxter", f"with a {robot.model}"),
        ("robot.joint_prefix", robot.model == "baxter", "with Baxter"),
        ("learner.epsilon_*", learner.exploration != "epsilon", "with Boltzmann exploration"),
        ("dqn.*", agent.algorithm != "dqn", f"with the algorithm {agent.algorithm}"),
        ("ppo.*", agent.algorithm != "ppo", f"with the algorithm {agent.algorithm}"),
    ]
    rules += [
        (f"{each.key}.* -*.preset -*.depth_topic", not each.depth_topic, f"without {each.key}.preset or a depth topic")
        for each in (settings.camera2, settings.camera3, settings.camera4)
    ]
    return next((reason for scope, holds, reason in rules if holds and in_scope(name, scope)), "")


def new_network(settings: Settings) -> str:
    """Return a scope with the network's design if the policy has no weights, which would bring their own."""
    return " network.* learner.method" if settings.run.policy == "scratch" else ""
