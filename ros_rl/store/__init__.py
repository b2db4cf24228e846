"""Everything that is written to disk or read from it: runs, checkpoints, rosbags, calibrations and images."""
