# Makes the bundled verifier, from generated rooms alone. A "sentence" here is one true triple with its negatives.
task: verify
generated: 1
sentences: 400000
batch_size: 128
micro_batch_size: 128
learning_rate: 3.0e-3
save_every: 1000
validate_every: 1000
