"""Checks of a sensor topic: its publishers, its rate and its clock offset."""

from dataclasses import dataclass, field

import numpy as np

from ros_rl.core.check_result import CheckResult

_MAX_CLOCK_OFFSET_S = 0.5  # the executor rejects a joint state that is a second old as stale


@dataclass
class TopicMonitor:
    """The measurements of one topic, which a subscriber fills in, and the checks on them."""

    name: str  # such as "joints"
    topic: str
    setting: str  # the setting that names the topic
    min_hz: float
    clock_matters: bool  # whether a clock offset fails the check, or is only reported
    offers: list[str] = field(default_factory=list)  # each publisher's type and QoS
    best_effort: bool = False
    arrivals_s: list[float] = field(default_factory=list)  # by the monotonic clock
    ages_s: list[float] = field(default_factory=list)  # our ROS time on arrival, minus the stamp

    def check(self) -> list[CheckResult]:
        """Check that the topic is published and, if messages arrive, their rate and clock offset."""
        if not self.offers:
            remedy = f"Start its driver in this DDS domain, or correct {self.setting}."
            return [self._result("topic", False, f"Nobody publishes '{self.topic}'. {remedy}")]
        offered = f"'{self.topic}' is {'; '.join(self.offers)}."
        if len(self.arrivals_s) < 2:
            return [self._result("topic", False, f"{offered} Nothing comes. Check its type, and that it streams.")]
        return [self._result("topic", True, offered), self._check_rate(), self._check_clock()]

    def _check_rate(self) -> CheckResult:
        rate_hz = (len(self.arrivals_s) - 1) / max(self.arrivals_s[-1] - self.arrivals_s[0], 1e-6)
        if rate_hz >= self.min_hz:
            return self._result("rate", True, f"{rate_hz:.1f} Hz.")
        remedy = (
            "Best effort loses large messages: make its publisher reliable."
            if self.best_effort
            else "Check the driver's rate, the link, and net.core.rmem_max."
        )
        return self._result("rate", False, f"{rate_hz:.1f} Hz, under the {self.min_hz:g} needed. {remedy}")

    def _check_clock(self) -> CheckResult:
        age_s = float(np.median(self.ages_s))
        message = f"Its stamps are {abs(age_s):.2f} s {'behind' if age_s >= 0 else 'ahead of'} this host's clock."
        if abs(age_s) > _MAX_CLOCK_OFFSET_S:
            message += " Run chrony on both hosts."
            if not self.clock_matters:
                message += " Frames are fresh even so."
        return self._result("clock", abs(age_s) <= _MAX_CLOCK_OFFSET_S or not self.clock_matters, message)

    def _result(self, aspect: str, ready: bool, message: str) -> CheckResult:
        return CheckResult(f"{self.name} {aspect}", ready, message)
