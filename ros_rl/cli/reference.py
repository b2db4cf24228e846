"""`ros-rl settings`."""

from argparse import Namespace


def settings(_: Namespace) -> None:
    """list every setting"""
    from ros_rl.reports.reference import settings_page

    print(settings_page(), end="")
