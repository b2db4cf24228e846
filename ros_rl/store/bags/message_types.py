"""The message definitions that reading and writing bags needs where ROS is not installed."""

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

# Copies of the definitions in msg/ that ros_rl's bags use. A test checks that they stay equal.
OWN_TYPES = {
    "Action": "uint8 PUSH=0; uint8 GRASP=1; uint8 PLACE=2; uint8 primitive; float64 x_m; float64 y_m; float64 z_m; "
    "float64 yaw_rad; float64 value; float64 opening_m; float64 depth_m",
    "Correction": "uint64 sequence; string verdict",
    "Entry": "string run; string cell; Intent[<=1] intent; Result[<=1] result; Trial[<=1] trial; "
    "Correction[<=1] correction",
    "Heightmap": "std_msgs/Header header; float64[6] bounds_m; float64 resolution_m; uint32 rows; uint32 columns; "
    "float32[] height_m; uint8[] color; float32[] background_m",
    "Intent": "uint64 sequence; uint64 trial; Observation before; Action action",
    "Observation": "Heightmap heightmap; bool holding",
    "Outcome": "bool grasped; bool holding; string refusal; bool slipped",
    "Result": "uint64 sequence; Outcome outcome; Observation after; Score score; bool discarded",
    "Score": "float64 reward; float64 progress; bool succeeded; bool changed; bool setback; bool finished",
    "Signal": "string name; uint32[] shape; float32[] values",
    "Track": "Signal[] signals",
    "Trial": "uint64 number; uint32 actions; string ending; Verdict seen; Verdict[<=1] truth",
    "Verdict": "bool completed; uint32 lifted; uint32 lost",
}


# What differed in version 1 of the bags. Some storage formats do not hold the definitions.
_VERSION_1_TYPES = {
    "Action": OWN_TYPES["Action"].partition("; float64 opening_m")[0],
    "Outcome": OWN_TYPES["Outcome"].partition("; bool slipped")[0],
}


def known_types(version_1: bool = False) -> Typestore:
    """Return a type store with ROS 2 Jazzy's standard messages and ros_rl's own, today's or the first release's."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, fields in (OWN_TYPES | (_VERSION_1_TYPES if version_1 else {})).items():
        store.register(get_types_from_msg(fields.replace("; ", "\n"), f"ros_rl/msg/{name}"))
    return store
