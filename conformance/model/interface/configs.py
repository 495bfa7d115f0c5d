"""The claims in Transformers' config.json and in onnxruntime-genai's genai_config.json."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import UsageError
from ...storage.documents import Document, read_json
from .claims import Claims, LayerClaims
from .rotary import Rotary

_MOST_LAYERS = 1000
_HINTS_AT_A_SCALE = re.compile(
    "scal|multiplier|mup|pos_att_type|relative_attention|nope|temperature"
)
_LIKE_A_NUMBER = re.compile(r"\s*\.?\d")
_ABOUT_OTHER_SCALES = {"rope_scaling", "scale_embedding", "scale_attn_weights", "logit_scale"}
_HAS_NO_WINDOW = ("llama", "gemma", "olmo")
"""Fine-tuned copies of these carry a `sliding_window` that their code never reads."""
_OF_ENCODERS = ("type_vocab_size", "position_embedding_type", "attention_probs_dropout_prob")
_FIRST_POSITION = 2
"""RoBERTa and its kin count from after the pad id, so they take fewer tokens than they say."""


def read_claims(model: Path) -> Claims:
    """From beside the file, or else from one folder up."""
    folder = model.absolute().parent
    for place in (folder, folder.parent):
        transformers, genai = (
            _document(place / name, must_parse=place == folder)
            for name in ("config.json", "genai_config.json")
        )
        if "model_type" in transformers:
            return claims_of_transformers(transformers, str(place / "config.json"))
        if "decoder" in _table(genai, "model"):
            return replace(_of_genai(genai["model"]), source=str(place / "genai_config.json"))
    return Claims()


def claims_of_transformers(config: Document, source: str) -> Claims:
    return replace(_of_transformers(config), source=source)


def _document(path: Path, must_parse: bool) -> Document:
    """One folder up, a file of this name may be anybody's."""
    try:
        return read_json(path) if path.is_file() else {}
    except UsageError:
        if must_parse:
            raise
        return {}


def _of_genai(model: Document) -> Claims:
    decoder = _table(model, "decoder")
    sliding = _table(decoder, "sliding_window")
    window, sliding_layers = _count(sliding, "window_size"), _list(sliding, "layers")
    if sliding.get("slide_inputs", True) or "layers" not in sliding:
        window = None  # It is then the size of the chunks that a prompt is fed in.
    kinds = _list(decoder, "layer_types") or ["attention"] * _layer_count(decoder)
    layers = [
        LayerClaims(window if not sliding_layers or index in sliding_layers else window and 0)
        for index, kind in enumerate(kinds)
        if _attends(kind)
    ]
    heads, length = _count(decoder, "num_attention_heads"), _count(model, "context_length")
    return Claims(layers=tuple(layers), heads=heads, is_causal=True, max_length=length)


def _of_transformers(whole: Document) -> Claims:
    config = _table(whole, "text_config") or whole
    image = _image(_table(whole, "vision_config") or whole)
    length = _max_length(config)
    if whole.get("is_encoder_decoder"):
        return Claims(max_length=length, is_encoder_decoder=True, image=image)
    hints = (key for key in config.keys() - _ABOUT_OTHER_SCALES if config[key])
    return Claims(
        layers=_layers(config),
        heads=_count(config, "num_attention_heads", "n_head", "n_heads", "num_heads"),
        width=_count(config, "hidden_size", "n_embd", "d_model", "dim"),
        scale=_scale(config),
        has_usual_scale=not any(map(_HINTS_AT_A_SCALE.search, hints)),
        softcap=_number(config, "attn_logit_softcapping"),
        has_sinks=config.get("model_type") == "gpt_oss",  # No setting says so.
        is_causal=_is_causal(whole, config),
        max_length=length,
        image=image,
    )


def _max_length(config: Document) -> int | None:
    keys = ("max_target_positions", "max_position_embeddings", "n_positions", "max_seq_len")
    length = _count(config, *keys)
    is_like_bert = not config.keys().isdisjoint(_OF_ENCODERS)
    return length - _FIRST_POSITION if length and is_like_bert else length


def _layers(config: Document) -> tuple[LayerClaims, ...]:
    kinds = _list(config, "layer_types") or _list(config, "attention_layers") or _pattern(config)
    window, is_hybrid = _window(config), config.get("cache_implementation") == "hybrid"
    layers = []
    for kind in filter(_attends, kinds):
        slides = kind in ("sliding_attention", "local", "attention")
        is_full = kind in ("full_attention", "global") and window is not None
        claimed = window if slides else 0 if is_full else None
        may_be_full = kind == "attention" and is_hybrid
        layers.append(LayerClaims(claimed, may_be_full, _rotary(config, kind)))
    return tuple(layers)


def _attends(kind: object) -> bool:
    return kind in ("local", "global") or ("attention" in str(kind) and "linear" not in str(kind))


def _pattern(config: Document) -> list[str]:
    """The kinds of layer, for configs from before `layer_types`."""
    layers = range(_layer_count(config))
    if period := _count(config, "global_attn_every_n_layers"):
        slides = [index % period != 0 for index in layers]
    elif period := _count(config, "sliding_window_pattern"):
        slides = [(index + 1) % period != 0 for index in layers]
    elif config.get("model_type") == "gemma2":
        slides = [index % 2 == 0 for index in layers]
    elif isinstance(first := config.get("max_window_layers"), int):
        slides = [index >= first for index in layers]
    else:
        return ["attention"] * len(layers)
    return ["sliding_attention" if each else "full_attention" for each in slides]


def _window(config: Document) -> int | None:
    if config.get("model_type") in _HAS_NO_WINDOW or config.get("use_bidirectional_attention"):
        return None
    if both_ways := _count(config, "local_attention"):
        return both_ways // 2 + 1
    if "attention_layers" in config:
        return _count(config, "window_size")
    if "sliding_window" not in config:
        return None
    is_off = config.get("use_sliding_window") is False or not config["sliding_window"]
    return 0 if is_off else _count(config, "sliding_window")


def _rotary(config: Document, kind: str) -> Rotary | None:
    settings = _table(config, "rope_parameters") or _table(config, "rope_scaling")
    settings = _table(settings, kind) or settings
    base = _number(settings, "rope_theta") or _number(config, "rope_theta", "rotary_emb_base")
    local = _number(config, "rope_local_base_freq", "local_rope_theta")
    if local and kind == "sliding_attention":
        base, settings = local, {}
    elif local and kind == "attention":
        return None
    elif kind == "sliding_attention" and "rope_parameters" not in config and settings:
        return None  # Some models scale only the layers that have no window.
    if kind == "full_attention":
        base = _number(config, "global_rope_theta") or base
    if not base or base <= 1:
        return None
    name = str(settings.get("rope_type") or settings.get("type") or "default")
    if "long_factor" in settings:
        name = "longrope"
    trained = {"original_max_position_embeddings": config.get("original_max_position_embeddings")}
    both = config | settings
    share = _number(both, "partial_rotary_factor", "rotary_pct", "rotary_emb_fraction") or 1.0
    width = _count(config, "qk_rope_head_dim", "rotary_dim")
    return Rotary(base, name, trained | settings, share, width)


def _scale(config: Document) -> float | None:
    if divisor := _number(config, "query_pre_attn_scalar"):
        return 1 / math.sqrt(divisor)
    if config.get("scale_attn_weights") is False and not config.get(
        "scale_attn_by_inverse_layer_idx"
    ):
        return 1.0
    return _number(config, "attention_multiplier")


def _is_causal(whole: Document, config: Document) -> bool | None:
    if config.get("use_bidirectional_attention") or config.get("is_causal") is False:
        return None
    classes = " ".join(map(str, _list(whole, "architectures")))
    if config.get("is_decoder") or re.search("ForCausalLM|LMHeadModel", classes):
        return True
    is_like_bert = "type_vocab_size" in config and "is_causal" not in config
    return False if is_like_bert or "ForMaskedLM" in classes else None


def _image(config: Document) -> tuple[int, int, int] | None:
    sides = _list(config, "image_size") or [config.get("image_size")] * 2
    if len(sides) != 2 or not all(type(side) is int and side > 0 for side in sides):
        return None
    return _count(config, "num_channels") or 3, sides[0], sides[1]


def _layer_count(config: Document) -> int:
    count = _count(config, "num_hidden_layers", "n_layer", "n_layers", "num_layers") or 0
    return count if count <= _MOST_LAYERS else 0


def _number(config: Document, *keys: str) -> float | None:
    """The first of these that is a positive number."""
    values: list[Any] = [config.get(key) for key in keys]
    for key, value in zip(keys, values, strict=True):
        if isinstance(value, str) and _LIKE_A_NUMBER.match(value):
            raise UsageError(
                f"the model's config gives {key} as text, {value!r}; remove the quotes"
            )
    return next((v for v in values if type(v) in (int, float) and 0 < v < math.inf), None)


def _count(config: Document, *keys: str) -> int | None:
    number = _number(config, *keys)
    return None if number is None else int(number)


def _table(config: Document, key: str) -> Document:
    return found if isinstance(found := config.get(key), dict) else {}


def _list(config: Document, key: str) -> list[Any]:
    return found if isinstance(found := config.get(key), list) else []
