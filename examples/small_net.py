"""A Q-network of your own. ros_rl rotates its input for each action, and trains it by Q-learning.

PYTHONPATH=examples ./run train --task clear --network small_net:SmallNet --actions 200 --out runs/small
"""

from torch import nn


class SmallNet(nn.Sequential):
    """Five channels in and six out, with no padding and no stride. It sees 27 pixels of 4 mm around each action."""

    def __init__(self) -> None:
        super().__init__(
            nn.Conv2d(5, 8, 3),
            nn.ReLU(),
            nn.Conv2d(8, 16, 3, dilation=3),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, dilation=9),
            nn.ReLU(),
            nn.Conv2d(32, 6, 1),
        )
