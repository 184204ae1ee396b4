# Tunes all of the bundled model on a large set of real sentences: pass --scenes FILE and --queries FILE ...
model: bundled
parse_queries: true
stages:
  - task: select
    generated: 0.25
    own_rooms: 0.9
    written: 0.5
    mix: {ground: 0.75, question: 0.25}
    relations: [closest, farthest]
    relations_share: 0.3
    label_noise: 0.3
    max_tokens: 36
    sentences: 192000
    batch_size: 128
    micro_batch_size: 32
    optimizer: muon
    learning_rate: 2.0e-3
    weight_decay: 0.04
    save_every: 50
    validate_every: 250
  - task: recognize  # a "sentence" here is one room
    generated: 0.15
    label_noise: 0.65
    sentences: 36000
    batch_size: 16
    micro_batch_size: 8
    learning_rate: 4.0e-3
    weight_decay: 0.05
    save_every: 500
  - task: weigh
    generated: 0.32
    own_rooms: 0.85
    relations: [closest, farthest]
    relations_share: 0.5
    label_noise: 0.33
    sentences: 256000
    batch_size: 64
    micro_batch_size: 32
    learning_rate: 4.0e-3
    weight_decay: 0.15
    save_every: 500
    validate_every: 1000
    validation_rows: 1000
    calibration_rows: 2000
