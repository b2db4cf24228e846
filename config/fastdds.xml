<?xml version="1.0" encoding="UTF-8"?>
<!-- For a process that publishes frames. Fast DDS's own shared memory is 512 kB, so part of every 640 x 480 frame is
     dropped and sent again 10 ms later. Name this file in FASTRTPS_DEFAULT_PROFILES_FILE. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>frames</transport_id>
      <type>SHM</type>
      <segment_size>3145728</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="frames" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>frames</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
