# Makes the bundled selector, from generated rooms alone.
task: select
backbone: HuggingFaceTB/SmolLM2-135M-Instruct
num_layers: 6
generated: 1
max_tokens: 36
label_noise: 0.08
batch_size: 24
micro_batch_size: 24
half: true
stages:
  - sentences: 60000
    learning_rate: 1.0e-3
  - config: {igre_layers: [0, 4, 5]}  # the three whose removal costs the most
    sentences: 26400
    learning_rate: 7.0e-4
    warmup: 0.04
    seed: 1
