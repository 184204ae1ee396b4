# Makes the bundled model, which selects and replies, from generated rooms and the project's own sentences.
task: select
backbone: HuggingFaceTB/SmolLM2-135M-Instruct
num_layers: 4
config: {reply_head: true}
lora: {r: 32, lora_alpha: 32}
generated: 1
written: 0.72
mix: {ground: 0.74, question: 0.25, caption: 0.01}
max_tokens: 30
box_noise: 0.7
label_noise: 0.2
sentences: 320000
batch_size: 128
micro_batch_size: 32
optimizer: muon
learning_rate: 4.5e-3
weight_decay: 0.04
warmup: 0.015
half: true
save_every: 50
validate_every: 250
