# Makes the bundled parser, from generated sentences alone.
task: parse
generated: 1
sentences: 280000
batch_size: 64
micro_batch_size: 32
learning_rate: 3.0e-3
clip: 5
save_every: 1000
validate_every: 1000
validation_rows: 1000
