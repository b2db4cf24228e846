"""The simulated cell as Gymnasium environments. Importing this registers them.

Each of `IDS` takes `settings`, as a mapping of names to values. Those of the closed-loop skills also take `draft`.
The games among bouncing shapes take `side_px`.
"""

import gymnasium

from ros_rl.core.learning_settings import TASKS

_PROBLEMS = ("Reach", "PushToGoal", "PushOnHeightmap", "Pick", "Bowl", "BowlSkills", "Search")
IDS = [f"ros_rl/{name}-v0" for name in (*map(str.capitalize, TASKS), *_PROBLEMS)]

for _task in TASKS:
    gymnasium.register(f"ros_rl/{_task.capitalize()}-v0", "ros_rl.envs.tasks:TaskEnv", kwargs={"task": _task})
for _name in _PROBLEMS:
    gymnasium.register(f"ros_rl/{_name}-v0", "ros_rl.skills.envs:skill_env", kwargs={"name": _name})
for _name in ("Goal", "Forage", "Shooter"):
    gymnasium.register(f"ros_rl/Arena{_name}-v0", f"ros_rl.foresight.arena_envs:{_name}", max_episode_steps=200)
