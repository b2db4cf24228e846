"""Benchmarks, run by `ros-rl bench NAME`. Speed is measured here, never in tests.

Each `measure_*` function returns a `Report` (see `common`). A check that compares with a baseline uses the strongest
fair one. A figure that has no such baseline and no justified target is a measurement, with no pass or fail.
"""
