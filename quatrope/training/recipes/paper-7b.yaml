# The official settings: Vicuna-7B in the 3DGraphLLM layout. It needs large GPUs, and the feature files of
# docs/training.md. Set --sentences to three epochs of your rows; then run it again on Mask3D's segments, with --model.
# In this layout each example shows its objects in a new order, with the ids in its question and answer to match.
task: generate
backbone: lmsys/vicuna-7b-v1.5
config:
  layout: 3dgraphllm
  position_encoding: official
  feature_size: 1024
  num_object_ids: 150
  absent_embeddings: true  # the published files lack some vectors
  prompt_template: "You answer questions about a room. Its objects are [{objects}] USER: {question} ASSISTANT:"
lora: {r: 16, lora_alpha: 16, lora_dropout: 0.05}
batch_size: 8
micro_batch_size: 1
learning_rate: 1.6e-4
weight_decay: 0.02
clip: 0.01
schedule: cosine
gradient_checkpointing: true
save_every: 1000
validate_every: 5000
