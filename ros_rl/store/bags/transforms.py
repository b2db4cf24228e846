"""The tf tree of a bag."""

from contextlib import suppress

from ros_rl.conversions.transforms import TransformTree
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.store.bags.reader import Bag, Message


class BagTransforms:
    """Is fed a bag's messages in their order. A static transform holds for the whole bag, wherever it comes."""

    def __init__(self, bag: Bag) -> None:
        self._bag, self.tree, self._read_ahead = bag, TransformTree(), False
        self.topics = {topic: static for static, name in enumerate(("tf", "tf_static")) if (topic := bag.find(name))}

    def feed(self, message: Message) -> None:
        if message.topic in self.topics:
            with suppress(RosRlError):
                self.tree.add(message.content, bool(self.topics[message.topic]))

    def joins(self, target: str, source: str) -> bool:
        # Reading ahead is a pass through the whole bag, so it is done only when something is missing.
        if not self._read_ahead and not self.tree.joins(target, source):
            self._read_ahead = True
            static_topics = [topic for topic, static in self.topics.items() if static]
            for message in self._bag.messages(static_topics) if static_topics else ():
                with suppress(RosRlError):
                    self.tree.add(message.content, static=True, keep_static=True)
        return self.tree.joins(target, source)

    def look_up(self, stamp_s: float | None, target: str, source: str) -> Array:
        """Return target_from_source at the stamp; or the latest, if tf lags or has another clock."""
        if self.joins(target, source):
            with suppress(RosRlError):
                return self.tree.lookup(target, source, stamp_s)
        try:
            return self.tree.lookup(target, source, None)
        except RosRlError as error:
            raise RosRlError(f"In the bag '{self._bag.path}': {error} {self._bag.holdings}") from None
