"""Closed-loop skills, and the two ways to sequence them: a learned master policy and a skill-graph planner.

`library` looks skills up by name. Each skill acts through a `context.SkillContext`. A skill that is learned by
reinforcement is defined as an MDP (`mdp`), which `envs` exposes to Gymnasium; `cloning` learns skills from
demonstrations. `evaluation` runs trials.
"""
