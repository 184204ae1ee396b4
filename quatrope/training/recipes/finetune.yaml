# Fine-tunes the bundled selector on your data: pass --scenes FILE and --queries FILE.
task: select
model: bundled
generated: 0.15
max_tokens: 36
sentences: 24000
batch_size: 24
micro_batch_size: 24
learning_rate: 6.0e-4
