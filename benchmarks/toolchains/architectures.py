"""Small models with random weights, and the faults that are planted in them."""

COMMON = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "vocab_size": 128,
    "max_position_embeddings": 1024,
    "initializer_range": 0.15,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
WINDOW = GROUPED | {"sliding_window": 128}
ALTERNATING = WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_local_experts": 4, "num_experts": 4, "num_experts_per_tok": 2}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 256,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
LONGROPE = {"type": "longrope", "short_factor": [1.0] * 8, "long_factor": [3.0] * 8}
LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 32,
    "kv_lora_rank": 16,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 16,
    "v_head_dim": 16,
    "first_k_dense_replace": 2,
}
BOTH_SIDES = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 2), ("attention_heads", 4), ("ffn_dim", 96))
} | {"d_model": 64, "init_std": 0.15, "decoder_start_token_id": 2}
T5 = {"d_model": 64, "d_kv": 16, "d_ff": 96, "num_layers": 2, "num_decoder_layers": 2}
T5 |= {"num_heads": 4, "decoder_start_token_id": 0}
IMAGE = {"image_size": 32, "patch_size": 8}
AUDIO = {"conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 4, "num_conv_pos_embeddings": 16}
ENCODER, DECODER = "feature-extraction", "text-generation-with-past"
SEQ2SEQ = "text2text-generation-with-past"
LOADERS = {
    ENCODER: "AutoModel",
    DECODER: "AutoModelForCausalLM",
    SEQ2SEQ: "AutoModelForSeq2SeqLM",
    "text-classification": "AutoModelForSequenceClassification",
    "question-answering": "AutoModelForQuestionAnswering",
    "automatic-speech-recognition-with-past": "AutoModelForSpeechSeq2Seq",
}

# By name: the type of model, optimum's task, and the settings beyond COMMON.
MODELS = {
    **{
        kind: (kind, ENCODER, {})
        for kind in ("bert", "electra", "roformer", "deberta", "nystromformer", "rembert")
    },
    **{
        kind: (kind, ENCODER, {"pad_token_id": 1, "bos_token_id": 0})
        for kind in ("roberta", "xlm-roberta", "mpnet")
    },
    "albert": ("albert", ENCODER, {"embedding_size": 32}),
    "distilbert": ("distilbert", "text-classification", {"hidden_dim": 96}),
    "bert-qa": ("bert", "question-answering", {}),
    "deberta-v2": (
        "deberta-v2",
        ENCODER,
        {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 64},
    ),
    "modernbert": (
        "modernbert",
        ENCODER,
        {"local_attention": 64, "global_attn_every_n_layers": 2, "reference_compile": False},
    ),
    "esm": ("esm", ENCODER, {"position_embedding_type": "rotary", "pad_token_id": 1}),
    "longformer": ("longformer", ENCODER, {"attention_window": 32, "pad_token_id": 1}),
    **{
        kind: (kind, DECODER, {})
        for kind in ("gpt2", "gpt_neox", "gpt_bigcode", "bloom", "falcon", "phi", "olmo", "olmo2")
    },
    "opt": ("opt", DECODER, {"ffn_dim": 96, "word_embed_proj_dim": 64, "init_std": 0.15}),
    "mpt": ("mpt", DECODER, {"max_seq_len": 1024}),
    "gptj": ("gptj", DECODER, {"rotary_dim": 8}),
    "codegen": ("codegen", DECODER, {"rotary_dim": 8}),
    "gpt_neo": (
        "gpt_neo",
        DECODER,
        {"attention_types": [[["global", "local"], 1]], "window_size": 128, "num_layers": 2},
    ),
    **{
        kind: (kind, DECODER, GROUPED)
        for kind in ("llama", "qwen2", "qwen3", "gemma", "cohere", "glm", "helium")
    },
    "stablelm": ("stablelm", DECODER, {"num_key_value_heads": 2}),
    "llama3": ("llama", DECODER, GROUPED | {"rope_scaling": LLAMA3, "rope_theta": 5e5}),
    "qwen2-yarn": ("qwen2", DECODER, GROUPED | {"rope_scaling": YARN}),
    "granite": ("granite", DECODER, GROUPED | {"attention_multiplier": 0.1}),
    "smollm3": ("smollm3", DECODER, GROUPED | {"no_rope_layers": [1, 0]}),
    "mistral": ("mistral", DECODER, WINDOW),
    "gemma2": ("gemma2", DECODER, ALTERNATING | {"query_pre_attn_scalar": 24}),
    "gemma3": ("gemma3_text", DECODER, ALTERNATING | {"query_pre_attn_scalar": 24}),
    "phi3": ("phi3", DECODER, {"num_key_value_heads": 2}),
    "phi3-longrope": (
        "phi3",
        DECODER,
        {"original_max_position_embeddings": 128, "rope_scaling": LONGROPE},
    ),
    "qwen3_moe": ("qwen3_moe", DECODER, GROUPED | EXPERTS | {"moe_intermediate_size": 32}),
    "gpt_oss": ("gpt_oss", DECODER, ALTERNATING | EXPERTS),
    "deepseek_v3": ("deepseek_v3", DECODER, LATENT),
    **{kind: (kind, SEQ2SEQ, BOTH_SIDES) for kind in ("bart", "m2m_100", "pegasus")},
    "t5": ("t5", SEQ2SEQ, T5),
    "whisper": (
        "whisper",
        "automatic-speech-recognition-with-past",
        BOTH_SIDES | {"suppress_tokens": None, "begin_suppress_tokens": None},
    ),
    **{kind: (kind, ENCODER, IMAGE) for kind in ("vit", "deit", "beit")},
    "swin": (
        "swin",
        ENCODER,
        {
            "image_size": 64,
            "embed_dim": 16,
            "depths": [2, 2],
            "num_heads": [2, 4],
            "window_size": 4,
        },
    ),
    "wav2vec2": ("wav2vec2", ENCODER, AUDIO),
    "hubert": ("hubert", ENCODER, AUDIO),
}

# The file is exported with these settings, and ships with the config of the model as it should be.
PLANTED = {
    "mistral-no-window": ("mistral", {"sliding_window": None}),
    "mistral-window-127": ("mistral", {"sliding_window": 127}),
    "gemma3-layers-swapped": ("gemma3", {"layer_types": ["full_attention", "sliding_attention"]}),
    "gemma3-default-scale": ("gemma3", {"query_pre_attn_scalar": 16}),
    "granite-default-scale": ("granite", {"attention_multiplier": 0.25}),
    "llama-other-base": ("llama", {"rope_theta": 5e5}),
    "llama3-no-scaling": ("llama3", {"rope_scaling": None}),
    "qwen2-no-yarn": ("qwen2-yarn", {"rope_scaling": None}),
    "gpt_neo-other-window": ("gpt_neo", {"window_size": 256}),
    "modernbert-other-window": ("modernbert", {"local_attention": 128}),
    "bert-causal": ("bert", {"is_decoder": True}),
}
UNMASKED = ("bert", "roberta", "albert", "gpt2", "llama", "qwen3", "phi", "mistral")
"""These also come with the mask taken out of their last layer."""
GENAI = ("llama", "llama3", "qwen2", "qwen3", "mistral", "gemma2", "phi3-longrope")
DYNAMO = {
    "bert": 23,
    "modernbert": 20,
    "llama3": 23,
    "mistral": 20,
    "gemma2": 23,
    "gemma3": 23,
    "phi3-longrope": 20,
    "deepseek_v3": 23,
    "gpt_neox": 23,
}
"""With the opset."""
QUANTISED = ("bert", "roberta", "gpt2", "llama", "vit")
