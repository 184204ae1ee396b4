# One machine, with the decoder layers sharded over the GPUs. The recipe sets the precision.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 2
fsdp_config:
  fsdp_version: 2
  # No layer class is named, so the model gives its own: Llama's, Mistral's or Qwen's.
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_state_dict_type: FULL_STATE_DICT
  # Each process builds the new modules from the same seed, so each must load the backbone too.
  fsdp_cpu_ram_efficient_loading: false
