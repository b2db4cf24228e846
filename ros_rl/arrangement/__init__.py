"""The task `arrange`: reproduce an arrangement of unknown objects from one heightmap of it.

`segmentation` and `templates` cut the objects out of a heightmap, and `registration` finds them in the goal. From those
poses `planning` orders the moves, `grasping` chooses a grasp that also fits at the goal, and `network` predicts how the
object will shift in the fingers. Poses are planar: (x, y, yaw) in the workspace's frame, in metres and radians.
"""
