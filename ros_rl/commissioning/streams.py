"""Judging a topic by what arrived on it."""

from dataclasses import dataclass, field

import numpy as np

from ros_rl.core.check_result import CheckResult

_CLOCK_S = 0.5  # the executor takes a joint state that is a second old for stale


@dataclass
class TopicMonitor:
    name: str  # such as "joints"
    topic: str
    setting: str  # that names the topic
    least_hz: float
    clock_matters: bool
    offers: list[str] = field(default_factory=list)  # each publisher's type and QoS
    best_effort: bool = False
    arrivals_s: list[float] = field(default_factory=list)  # by the monotonic clock
    ages_s: list[float] = field(default_factory=list)  # our ROS time on arrival, less the stamp

    def findings(self) -> list[CheckResult]:
        if not self.offers:
            remedy = f"Start its driver in this DDS domain, or correct {self.setting}."
            return [self._finding("topic", False, f"Nobody publishes '{self.topic}'. {remedy}")]
        offered = f"'{self.topic}' is {'; '.join(self.offers)}."
        if len(self.arrivals_s) < 2:
            return [self._finding("topic", False, f"{offered} Nothing comes. Check its type, and that it streams.")]
        return [self._finding("topic", True, offered), self._rate(), self._clock()]

    def _rate(self) -> CheckResult:
        rate_hz = (len(self.arrivals_s) - 1) / max(self.arrivals_s[-1] - self.arrivals_s[0], 1e-6)
        if rate_hz >= self.least_hz:
            return self._finding("rate", True, f"{rate_hz:.1f} Hz.")
        remedy = (
            "Best effort loses large messages: make its publisher reliable."
            if self.best_effort
            else "Check the driver's rate, the link, and net.core.rmem_max."
        )
        return self._finding("rate", False, f"{rate_hz:.1f} Hz, under the {self.least_hz:g} needed. {remedy}")

    def _clock(self) -> CheckResult:
        age_s = float(np.median(self.ages_s))
        message = f"Its stamps are {abs(age_s):.2f} s {'behind' if age_s >= 0 else 'ahead of'} this host's clock."
        if abs(age_s) > _CLOCK_S:
            message += " Run chrony on both hosts." + " Frames are fresh even so." * (not self.clock_matters)
        return self._finding("clock", abs(age_s) <= _CLOCK_S or not self.clock_matters, message)

    def _finding(self, aspect: str, ready: bool, message: str) -> CheckResult:
        return CheckResult(f"{self.name} {aspect}", ready, message)
