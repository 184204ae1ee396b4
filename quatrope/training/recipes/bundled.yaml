# Makes the bundled selector, from generated rooms alone.
task: select
backbone: HuggingFaceTB/SmolLM2-135M-Instruct
num_layers: 6
generated: 1
max_tokens: 36
label_noise: 0.08
sentences: 60000
batch_size: 24
micro_batch_size: 24
learning_rate: 1.0e-3
half: true
