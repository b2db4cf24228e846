# Good Robot's own network and method, for comparison. It needs a GPU: one decision takes minutes on a CPU.
/**:
  ros__parameters:
    version: 1
    camera:
      latency_s: 0.0
    task:
      reward: trial
    network:
      name: densenet
      symmetric_grasps: false
      marks: false
    learner:
      discount: 0.65
      push_gain: 0.0
      optimizer: sgd
      learning_rate: 0.0001
      weight_decay: 0.00002
      averaging: 1.0
      batch_size: 1
      updates_per_action: 3
      refreshes_per_action: 0
      replay: surprise
      cold_start: true
      exploration: epsilon
      anneal_actions: 10000
      retry_temperature: 0.0
      tolerance_m: 0.0
      fall_back: true
    run:
      timeout_s: 600.0
