"""A trial replayed from its logged heightmaps."""

from collections.abc import Sequence

from ros_rl.core.records import Transition
from ros_rl.perception.pictures import captioned, draw_action, encode_gif, top_view


def trial_animation(transitions: Sequence[Transition], ending: str) -> bytes:
    """A GIF of what the policy saw and chose at each step, and of how the table was left."""
    pictures = []
    for number, transition in enumerate(transitions, 1):
        heightmap, action = transition.intent.before.heightmap, transition.intent.action
        view = top_view(heightmap)
        draw_action(view, action, heightmap.workspace)
        result = "succeeded" if transition.result.score.succeeded else "failed"
        pictures.append(captioned(view, f"{number}. {action.primitive.label}, value {action.value:.2f}: {result}"))
    pictures.append(captioned(top_view(transitions[-1].result.after.heightmap), ending))
    return encode_gif(pictures, 1.0)
