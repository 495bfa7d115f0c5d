"""`make_1b.py FOLDER`: the shape of Llama 3.2 1B with random weights, in 4 bits by genai."""

import sys

import torch
import transformers
from genai_builder import write_by_genai

ROTARY = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
config = transformers.LlamaConfig(
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    vocab_size=128_256,
    tie_word_embeddings=True,
    max_position_embeddings=131_072,
    rope_theta=500_000.0,
    rope_scaling=ROTARY | {"original_max_position_embeddings": 8192},
)
torch.manual_seed(0)
model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
write_by_genai(model, sys.argv[1], "int4")
