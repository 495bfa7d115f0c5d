"""Every naming convention that is relied on. Where the graph itself can tell, it is asked too."""

import re
from typing import NamedTuple


class Convention(NamedTuple):
    pattern: str

    def found_in(self, name: object) -> str:
        """The words that follow the convention, or an empty string."""
        found = re.search(self.pattern, str(name), re.IGNORECASE)
        return found[0] if found else ""


# The roles of inputs.
CACHE_FLAG = Convention(r"use_cache|use_past")
ALL_ONES = Convention(r"head_mask|pixel_mask")
ALL_ZEROS = Convention(r"token_type|segment|type_ids|global_attention|masked_pos|logits_to_keep")
CACHE = Convention(r"past|cache")
RECURRENT_STATE = Convention(r"recurrent|conv|ssm|(?<!key_)(?<!value_)(?<![kv]_)state")
MASK = Convention(r"mask")
MASK_OR_PADDING = Convention(r"mask|pad")
OFFSET = Convention(r"past|offset|start|step|cache_len|cache_ind")
POSITIONS = Convention(r"position|(^|_)pos($|_)")
IDS = Convention(r"(^|_)ids$|tokens$")
BOUNDARIES = Convention(r"cu_(\w+_)?seq_?lens|cumulative")
LENGTHS = Convention(r"len")
SIGNAL = Convention(r"pixel|image$|input_values|wave")

# What 1 means in a mask.
ONE_IS_REAL = Convention(r"attention_mask$")
ONE_IS_LIKELY_HIDDEN = Convention(r"key_padding|is_pad|ignore")
MASK_THAT_MUST_BE_USED = "attention_mask"

# Sides.
MAIN_SIDE = Convention(r"decoder|^dec_|tgt|target")
MEMORY_SIDE = Convention(r"encoder|^enc_|cross|src|source|mem|context|ctx")
MEMORY_CACHE = Convention(r"encoder|cross")
MEMORY_OUTPUT = Convention(r"encoder|memory")

# Axes.
BATCH = Convention(r"batch")
BATCH_IN_SHORT = Convention(r"batch|^(b|n|bs|bsz)$")
HEADS = Convention(r"head|^h$")

# Signs of a decoder.
DECODER_INPUT = Convention(r"decoder_input|causal|subsequent|look_?ahead")
DECODER_CLASS = Convention(r"ForCausalLM|LMHeadModel")
DECODER_PARTS = Convention(r"\bwte\b|^(?=.*embed_tokens)(?=.*lm_head).")
DECODER_FILE = Convention(r"decoder|gpt")
LATER_STEPS = Convention(r"_with_past")
RETURNED_CACHE = Convention(r"^(present|past)")

_NEXT_CACHE = Convention(r"present|cache")
_CACHE_WORDS = (
    r"past_key_values?|present_key_values?|past|present|cache|new|next|updated|out|in|\W|_"
)


class CacheSlot(NamedTuple):
    layer: int
    is_cross: bool
    is_value: bool

    def __str__(self) -> str:
        attention = "cross-attention" if self.is_cross else "self-attention"
        return f"the {'values' if self.is_value else 'keys'} of {attention} {self.layer}"


def cache_slot(name: str) -> CacheSlot | None:
    """What a name such as past_key_values.3.encoder.key stands for."""
    words = re.findall(r"[a-z]+|\d+", re.sub("key_values?", "", name.lower()))
    layer = next(filter(str.isdigit, words), None)
    is_key, is_value = ({word, f"{word}s", word[0]} & set(words) for word in ("key", "value"))
    if layer is None or bool(is_key) == bool(is_value):
        return None
    return CacheSlot(int(layer), bool(MEMORY_CACHE.found_in(name)), bool(is_value))


def continues(output: str, cache: str) -> bool:
    """Whether an output is named as the next value of a cache, as present.0.key of past.0.key."""
    ours, theirs = (re.sub(_CACHE_WORDS, "", name.lower()) for name in (output, cache))
    return ours == theirs and bool(ours or _NEXT_CACHE.found_in(output))
