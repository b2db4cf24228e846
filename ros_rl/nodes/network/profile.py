"""Writes the Fast DDS profile of our processes, which use UDP and no shared memory."""

import socket
from string import Template

from ros_rl.core.errors import RosRlError
from ros_rl.nodes.network.discovery import PEERS_VARIABLE, Discovery

_LOOPBACK = "127.0.0.1"
_MULTICAST_GROUP = "239.255.0.1"  # The RTPS standard fixes this address.
_RECEIVE_BUFFER_BYTES = 16 * 2**20  # The kernel grants no more than net.core.rmem_max.
_PARTICIPANTS_PER_HOST = 64  # Unicast discovery tries this many ports of each host.

# A frame or a network's weights overflow a stock socket buffer, and what was dropped is sent again only after the
# writer's next heartbeat. Fast DDS's own period is 3 s. Heartbeats are sent only while data is unacknowledged.
_HEARTBEAT_PERIOD_NS = 20_000_000

# A new participant announces itself before it begins to receive, so on a busy host it can miss the replies. It then
# finds the others only by their periodic announcements, which Fast DDS sends every 3 s.
_ANNOUNCEMENT_PERIOD_S = 1

_PROFILE = Template("""<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>$receive_buffer_bytes</receiveBufferSize>
      <maxInitialPeersRange>$participants</maxInitialPeersRange>
      $interfaces
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="ros_rl" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>udp</transport_id></userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <builtin>
        <discovery_config><leaseAnnouncement><sec>$announcement_period_s</sec></leaseAnnouncement></discovery_config>
        $listening
        <initialPeersList>$peers</initialPeersList>
      </builtin>
    </rtps>
  </participant>
  <data_writer profile_name="ros_rl" is_default_profile="true">
    <times>
      <$heartbeat_period><sec>0</sec><nanosec>$heartbeat_period_ns</nanosec></$heartbeat_period>
      <$nack_delay><sec>0</sec><nanosec>0</nanosec></$nack_delay>
    </times>
  </data_writer>
  <data_reader profile_name="ros_rl" is_default_profile="true">
    <times><$heartbeat_delay><sec>0</sec><nanosec>0</nanosec></$heartbeat_delay></times>
  </data_reader>
</profiles>
""")
_LOOPBACK_ONLY = f"<interfaceWhiteList><address>{_LOOPBACK}</address></interfaceWhiteList>"
# Naming a unicast locator, even an empty one, stops Fast DDS from joining the multicast group.
_UNICAST_ONLY = "<metatrafficUnicastLocatorList><locator><udpv4/></locator></metatrafficUnicastLocatorList>"

# Fast DDS 2 (Jazzy) and Fast DDS 3 (Kilted and later) read different variables, and spell three elements differently.
_ELEMENT_NAMES = {
    "FASTRTPS_DEFAULT_PROFILES_FILE": {
        "heartbeat_period": "heartbeatPeriod",
        "nack_delay": "nackResponseDelay",
        "heartbeat_delay": "heartbeatResponseDelay",
    },
    "FASTDDS_DEFAULT_PROFILES_FILE": {
        "heartbeat_period": "heartbeat_period",
        "nack_delay": "nack_response_delay",
        "heartbeat_delay": "heartbeat_response_delay",
    },
}
PROFILE_VARIABLES = tuple(_ELEMENT_NAMES)


def profile_xml(discovery: Discovery, variable: str) -> str:
    """Return the profile for the version of Fast DDS that reads the given one of `PROFILE_VARIABLES`."""
    addresses = [_MULTICAST_GROUP if discovery.uses_multicast else _LOOPBACK, *map(_address_of, discovery.peers)]
    locators = (f"<locator><udpv4><address>{each}</address></udpv4></locator>" for each in dict.fromkeys(addresses))
    return _PROFILE.substitute(
        _ELEMENT_NAMES[variable],
        receive_buffer_bytes=_RECEIVE_BUFFER_BYTES,
        participants=_PARTICIPANTS_PER_HOST,
        heartbeat_period_ns=_HEARTBEAT_PERIOD_NS,
        announcement_period_s=_ANNOUNCEMENT_PERIOD_S,
        interfaces=_LOOPBACK_ONLY if discovery.is_loopback_only else "",
        listening="" if discovery.uses_multicast else _UNICAST_ONLY,
        peers="".join(locators),
    )


def _address_of(peer: str) -> str:
    try:
        return socket.gethostbyname(peer)
    except (OSError, UnicodeError):
        raise RosRlError(
            f"The peer '{peer}' has no IPv4 address. Write {PEERS_VARIABLE} as addresses or host names, separated "
            "by semicolons."
        ) from None
