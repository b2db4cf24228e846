"""The simulated workcell as Gymnasium environments. Importing this package registers them.

Each environment in `IDS` takes `settings`, a mapping of setting names to values. Those of the closed-loop skills also
take `draft`, for a faster simulation with privileged state. The 2-D arena games take `side_px`.
"""

import gymnasium

from ros_rl.core.learning_settings import TASKS

_SKILL_ENVS = ("Reach", "PushToGoal", "PushOnHeightmap", "Pick", "Bowl", "BowlSkills", "Search")
IDS = [f"ros_rl/{name}-v0" for name in (*map(str.capitalize, TASKS), *_SKILL_ENVS)]
IDS += [f"ros_rl/{name.capitalize()}-v1" for name in TASKS]

for _task in TASKS:
    for _version, _coarse in enumerate((True, False)):
        _id = f"ros_rl/{_task.capitalize()}-v{_version}"
        gymnasium.register(_id, "ros_rl.envs.tasks:TaskEnv", kwargs={"task": _task, "coarse": _coarse})
for _name in _SKILL_ENVS:
    gymnasium.register(f"ros_rl/{_name}-v0", "ros_rl.skills.envs:skill_env", kwargs={"name": _name})
for _name in ("Goal", "Forage", "Shooter"):
    gymnasium.register(f"ros_rl/Arena{_name}-v0", f"ros_rl.foresight.arena_envs:{_name}", max_episode_steps=200)
