"""The tf tree of a bag."""

from contextlib import suppress

from ros_rl.conversions.transforms import TransformTree
from ros_rl.core.arrays import Array
from ros_rl.core.errors import RosRlError
from ros_rl.store.bags.reader import Bag, Message


class BagTransforms:
    """Builds a tf tree from a bag's messages. A static transform holds for the whole bag, wherever it appears.

    Attributes:
        tree: The transforms so far.
        topics: The bag's tf topics, each with whether it is static.
    """

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        self._has_all_static = False
        self.tree = TransformTree()
        self.topics = {topic: name == "tf_static" for name in ("tf", "tf_static") if (topic := bag.find(name))}

    def feed(self, message: Message) -> None:
        """Add the transforms of the bag's next message, if it is on a tf topic and readable."""
        if message.topic in self.topics:
            with suppress(RosRlError):
                self.tree.add(message.content, self.topics[message.topic])

    def are_connected(self, target: str, source: str) -> bool:
        """Return whether tf connects the two frames, counting static transforms from anywhere in the bag."""
        # Reading ahead is a pass through the whole bag, so it is done only when something is missing.
        if not self._has_all_static and not self.tree.are_connected(target, source):
            self._has_all_static = True
            static_topics = [topic for topic, static in self.topics.items() if static]
            for message in self._bag.messages(static_topics) if static_topics else ():
                with suppress(RosRlError):
                    self.tree.add(message.content, static=True, keep_static=True)
        return self.tree.are_connected(target, source)

    def look_up(self, stamp_s: float | None, target: str, source: str) -> Array:
        """Return the 4 x 4 target_from_source at the stamp; or the latest, if tf lags or uses another clock."""
        if self.are_connected(target, source):
            with suppress(RosRlError):
                return self.tree.lookup(target, source, stamp_s)
        try:
            return self.tree.lookup(target, source, None)
        except RosRlError as error:
            raise RosRlError(f"In the bag '{self._bag.path}': {error} {self._bag.topic_listing}") from None
