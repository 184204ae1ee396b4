# A small generative model that grounds, answers and captions, from generated rooms alone.
task: generate
backbone: HuggingFaceTB/SmolLM2-135M-Instruct
num_layers: 4
generated: 1
relations: [closest, farthest, proximity, between, above, below, "on", supporting, left_of, right_of, front_of, behind]
max_tokens: 24
mix: {ground: 0.5, question: 0.45, caption: 0.05}
sentences: 9600
batch_size: 16
learning_rate: 1.0e-3
