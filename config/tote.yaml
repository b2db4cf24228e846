# Bin picking in simulation, for launch/sim.launch.xml: a tote of generated objects. docs/bin-picking.md explains it.
/**:
  ros__parameters:
    version: 1
    task:
      name: clear
    tote:
      height_m: 0.1
    network:
      name: grasp  # for policy:=scratch
    camera:
      latency_s: 0.0  # a simulated frame arrives the moment it is taken
    safety:
      slow_goals: 0
      resume_s: 0.5  # in simulation, a disturbance is just an object that is still rolling
    sim:
      objects: generated
