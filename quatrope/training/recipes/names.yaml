# Makes the bundled name encoder, from data/things.txt and the catalogue.
task: name
generated: 1
sentences: 240000
batch_size: 128
micro_batch_size: 128
optimizer: muon
learning_rate: 3.0e-3
clip: 5
validate_every: 100
validation_rows: 0
half: true
