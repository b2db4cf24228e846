"""Which settings can have an effect on which command.

A scope is a string of glob patterns for setting names, separated by spaces. The last pattern that matches decides, and
one that begins with a minus sign excludes. Only flags and --set are checked against a command's scope, since one
settings file serves many commands and nodes.
"""

from fnmatch import fnmatchcase

from ros_rl.core.learning_settings import ARRANGE_TASK, BUILDING_TASKS, GRASP_NETWORK
from ros_rl.core.settings import Settings
from ros_rl.core.user_classes import is_class_name

# The workspace, the arm and the gripper, without the topics and wiring of their drivers.
ARM = (
    "workspace.* tote.* robot.* gripper.* -robot.*_topic -robot.*_action -robot.status_controller -gripper.joint "
    "-gripper.action_type -gripper.pin -gripper.closes_high -gripper.travel_s -gripper.*_v -gripper.joint_topic "
    "-gripper.vacuum_* -robot.goal_tolerance_rad -robot.base_frame"
)
# Planning and checking motions, without the checks that only the ROS graph makes.
EXECUTOR = (
    f"{ARM} primitives.* safety.* -safety.heartbeat_s -safety.tf_tolerance_m -safety.resume_s -safety.simulated "
    "-safety.self_enable -safety.slow_* robot.wrench_topic"
)
# A simulated workcell in the command's own process.
SIMULATOR = (
    f"{EXECUTOR} task.* reset.* run.seed camera*.preset camera*.*_topic camera*.pose camera*.on_wrist "
    "camera.self_correct camera.check_every camera.max_correction_* -camera.cloud_topic "
    "camera.background camera.agreement_m sim.* -sim.real_time -sim.frame_rate_hz -sim.parallel_gripper "
    "-sim.driver_lag_s -sim.film -sim.view -sim.mishaps -sim.skill_failures"
)
# Running closed-loop skills.
SKILLS = "skills.* -skills.name sim.mishaps sim.skill_failures network.device"
# Choosing actions with an affordance policy.
POLICY = (
    f"{EXECUTOR} task.* imitation.* run.policy run.seed network.device learner.masks learner.tolerance_m "
    "learner.retry_temperature learner.rescue_after "
    "learner.q_smoothing learner.edge_weighting learner.feasibility_mask learner.avoid_repeats"
)
# Finding grasps for an arm that is not ours.
GRASPS = (
    "tote.* gripper.model gripper.*_m gripper.positionable robot.tool_length_m primitives.clearance_m safety.keep_out "
    "safety.force_limit_n run.policy run.seed"
)
# Training an affordance policy.
LEARNER = f"{POLICY} network.* learner.*"
# What the grasp network and the antipodal baseline do not use.
_Q_LEARNING = (
    "network.* -network.name -network.device learner.* -learner.learning_rate -learner.averaging -learner.batch_size "
    "-learner.updates_per_action -learner.augment -learner.replay_capacity -learner.fall_back "
    "-learner.checkpoint_actions -learner.snapshot_actions -learner.rating_actions"
)
# Making heightmaps from a bag's camera frames.
CAMERA_BAG = "workspace.* tote.* camera* -camera.timeout_s source.remap"
# Also recovering the arm's motions from another program's bag. The driver settings follow ARM, which excludes them.
BAG = f"{ARM} {CAMERA_BAG} task.* robot.joint_topic robot.status_controller gripper.* primitives.push_length_m"
# Learning from the bags and runs of --from.
SOURCES = f"{BAG} source.*"
# Writing a run folder.
RUN = "run.folder run.cell run.reserve_mb"
# Running in parallel.
WORKERS = "run.workers run.ray run.worker_timeout_s"
# Connecting to a running ROS graph.
LIVE = "workspace.* tote.* camera* robot.* gripper.* primitives.* safety.* reset.* run.timeout_s"


def in_scope(name: str, scope: str) -> bool:
    """Return whether a scope includes the setting with this dotted name."""
    matching = [pattern for pattern in scope.split() if fnmatchcase(name, pattern.removeprefix("-"))]
    return bool(matching) and not matching[-1].startswith("-")


def reason_unused(name: str, settings: Settings) -> str:
    """Return why other settings leave this one without effect, such as "with Baxter", or an empty string."""
    task, sim, robot, learner, agent = settings.task, settings.sim, settings.robot, settings.learner, settings.agent
    gripper = settings.gripper
    object_counts = "task.*_objects task.*_packs"
    # An environment or a skill builds its own scene, whatever task.name says.
    task_name = "" if agent.env or settings.skills.name else task.name
    arranges = task_name == ARRANGE_TASK
    samples_grasps = task_name == "clear" and (
        settings.network.name == GRASP_NETWORK or settings.run.policy in ("bundled", "bundled:grasp", "antipodal")
    )
    # Each rule is a scope, whether it is unused, and why.
    rules = [
        ("task.goal* sim.distractors", not arranges, "without the task 'arrange'"),
        (
            f"task.blocks task.pushes task.push_reward {object_counts} sim.blocks robot.blend_m",
            arranges,
            "with the task 'arrange'",
        ),
        (
            f"{_Q_LEARNING} network.name learner.augment",
            arranges and not is_class_name(settings.run.policy),
            "with the task 'arrange'",
        ),
        ("sim.distractors", bool(sim.scenes), "with scene files"),
        ("sim.objects", arranges and task.goal not in ("generated", "generated:objects"), "with this goal"),
        ("task.blocks", task_name == "clear", "with the task 'clear'"),
        ("task.block_size_m", task_name == "clear" and not sim.blocks, "with the task 'clear'"),
        (object_counts, task_name in BUILDING_TASKS, f"with the task '{task_name}'"),
        (object_counts, bool(sim.scenes or sim.blocks), "with scene files or sim.blocks"),
        ("task.eval_objects", task.eval_packs, "with task.eval_packs"),
        ("sim.blocks", task_name == "unstack", "with the task 'unstack'"),
        ("sim.scenes", bool(sim.blocks), "with sim.blocks"),
        ("sim.objects", bool(sim.scenes or sim.blocks), "with scene files or sim.blocks"),
        (
            "sim.objects",
            task.eval_packs or not (task_name or settings.skills.name.endswith("-object")),
            "with task.eval_packs, an environment or this skill",
        ),
        ("skills.servo skills.attempts", settings.skills.name == "push-object", "with the skill 'push-object'"),
        ("skills.pusher", settings.skills.name == "push-object", "with 'push-object', which has skills.push_by"),
        ("sim.view", settings.run.on_workers, "with workers"),
        ("sim.mesh_unit", not sim.objects, "without --objects"),
        ("tote.wall_m", not settings.tote.height_m, "without a tote"),
        ("robot.blend_m", robot.model == "baxter", "with Baxter"),
        ("robot.blend_m", task_name in BUILDING_TASKS, f"with the task '{task_name}'"),
        ("sim.board_square_m", sim.board == "none", "without sim.board"),
        ("robot.side robot.arm_mount", robot.model != "baxter", f"with a {robot.model.replace('urdf', 'URDF')}"),
        ("robot.xacro_args", not robot.urdf, "without --urdf"),
        ("gripper.cup_* gripper.vacuum_* gripper.sealed_v", not gripper.is_suction, "without a suction gripper"),
        ("gripper.*_gap_m gripper.finger_thickness_m gripper.finger_width_m", gripper.is_suction, "with suction"),
        ("gripper.positionable gripper.gap_table", not gripper.has_action, f"with the gripper '{gripper.model}'"),
        ("camera.check_every camera.max_correction_*", not settings.camera.self_correct, "without camera.self_correct"),
        ("sim.pose_error_seed", not (sim.pose_error_m or sim.pose_error_deg), "without an error in the extrinsics"),
        ("robot.joint_prefix", robot.model == "baxter", "with Baxter"),
        ("learner.q_smoothing learner.edge_weighting", not learner.tolerance_m, "with learner.tolerance_m=0"),
        ("learner.edge_weighting", task_name == "clear", "with the task 'clear'"),
        (_Q_LEARNING, samples_grasps, "with the grasp network or the antipodal baseline, unlike with bundled:clear"),
        ("learner.epsilon_*", learner.exploration != "epsilon", "with Boltzmann exploration"),
        ("dqn.*", agent.algorithm != "dqn", f"with the algorithm {agent.algorithm}"),
        ("ppo.*", agent.algorithm != "ppo", f"with the algorithm {agent.algorithm}"),
    ]
    rules += [
        (f"{each.key}.* -*.preset -*.depth_topic", not each.depth_topic, f"without {each.key}.preset or a depth topic")
        for each in (settings.camera2, settings.camera3, settings.camera4)
    ]
    return next((reason for scope, unused, reason in rules if unused and in_scope(name, scope)), "")


def architecture_scope(settings: Settings) -> str:
    """Return the scope of the network's architecture, to append to another. It is empty if a checkpoint fixes that."""
    return " network.* learner.method" if settings.run.policy == "scratch" else ""
