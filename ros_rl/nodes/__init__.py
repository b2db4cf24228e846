"""The ROS 2 nodes, which convert messages, call the ROS-free library and publish its results.

Each node is a `BaseNode` in the module of its own name, and `main` starts it. The subpackages hold the clients of the
robots' drivers (`drivers`), the simulator's imitation of those drivers (`simulated`), launch support (`launching`), the
DDS configuration (`network`), and the commands that join a running graph (`tools`).
"""
