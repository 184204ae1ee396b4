# Fine-tunes the bundled model on your data: pass --scenes FILE and --queries FILE.
task: select
model: bundled
generated: 0.35
own_rooms: 0.8
written: 0.5
mix: {ground: 0.8, question: 0.2}
parse_queries: true
label_noise: 0.25
max_tokens: 36
sentences: 24000
batch_size: 48
micro_batch_size: 24
optimizer: muon
learning_rate: 1.0e-3
