# Fine-tunes the bundled selector on your data: pass --scenes FILE and --queries FILE.
task: select
model: bundled
generated: 0.35
own_rooms: 0.8
parse_queries: true
label_noise: 0.25
max_tokens: 36
sentences: 24000
batch_size: 24
micro_batch_size: 24
learning_rate: 6.0e-4
