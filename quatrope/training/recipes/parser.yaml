# Makes the bundled parser, from generated and written sentences and, with --alfred FILE, ALFRED's instructions.
task: parse
generated: 1
sentences: 384000
batch_size: 64
micro_batch_size: 22
optimizer: muon
learning_rate: 2.0e-3
clip: 5
save_every: 250
validate_every: 1000
validation_rows: 1000
half: true
