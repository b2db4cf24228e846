"""How a process joins the DDS network: which hosts it discovers, and over which transport. Nothing here imports ROS."""
