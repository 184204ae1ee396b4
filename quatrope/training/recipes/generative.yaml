# A small generative model that grounds, answers and captions, from generated rooms alone.
task: generate
backbone: HuggingFaceTB/SmolLM2-135M-Instruct
num_layers: 4
generated: 1
relations: [closest, farthest, proximity, between, above, below, "on", supporting, left_of, right_of, front_of, behind]
max_tokens: 24
sentences: 14400
batch_size: 16
learning_rate: 1.0e-3
