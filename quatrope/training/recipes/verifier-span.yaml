# Fine-tunes the bundled verifier on 3D-SpAn: pass --scenes FILE and --queries DIR.
# Generated triples keep up the relations that 3D-SpAn does not have.
task: verify
model: bundled
generated: 0.5
sentences: 60000
batch_size: 128
micro_batch_size: 128
learning_rate: 5.0e-4
