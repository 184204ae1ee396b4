# Makes the bundled segmenter, from generated rooms alone. Each stage scans about 2,200 rooms of its own.
task: segment
generated: 1
steps: 9000
batch_size: 2
micro_batch_size: 2
optimizer: muon
weight_decay: 0.05
clip: 2
save_every: 500
validate_every: 1000
validation_rows: 24
stages:
  - learning_rate: 2.0e-3
  - learning_rate: 1.4e-3
    seed: 1
