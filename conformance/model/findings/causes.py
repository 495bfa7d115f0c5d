"""Each cause of failure: what it means, and what to do about it."""

from typing import NamedTuple


class Cause(NamedTuple):
    id: str
    meaning: str
    """With `{}` where it names the place."""
    remedy: str


# Nothing can be checked.
NO_ATTENTION = Cause(
    "no-attention",
    "no attention was found in this file, so nothing was checked",
    "attention is recognised as a softmax between two matrix products, or a fused operator",
)
BAD_INPUT = Cause("bad-input", "the file could not be checked: {}", "check it by itself")
RANDOM_OUTPUTS = Cause(
    "random-outputs",
    "every output is random, so none can be compared: {}",
    "take the noise as an input, or export the part of the model that comes before it",
)

# Padding.
MASK_MISSING = Cause(
    "mask-missing",
    "the padding mask does not reach {}",
    "pass the mask to this layer, and export with a padded example",
)
MASK_AS_LENGTH = Cause(
    "mask-as-length",
    "the mask is reduced to a length, which is right only for right padding, at {}",
    "pad on the right only and check with --padding right, or optimize the original again with"
    " use_raw_attention_mask",
)
MASK_INVERTED = Cause(
    "mask-inverted",
    "the mask hides the real tokens and shows the padding at {}",
    "invert the mask; if 1 is meant to hide a token, say so with --role NAME=hide-mask",
)
MASK_TOO_WEAK = Cause(
    "mask-too-weak",
    "the mask lowers padded scores too little to hide them at {}",
    "fill masked scores with the lowest finite value or -inf before the softmax",
)
MASK_INEFFECTIVE = Cause(
    "mask-ineffective",
    "real tokens attend to padding although the mask reaches {}",
    "apply the mask along the keys, before a softmax over the keys",
)
PADDING_LEAK = Cause(
    "padding-leak",
    "padded content reaches real tokens outside attention, at {}",
    "zero or mask the padded positions before this operation",
)
PADDING_CHANGES_RESULT = Cause(
    "padding-changes-result",
    "appending padding changes the real tokens, first at {}",
    "derive positions, scales and averages from the mask, not from the padded length",
)

POSITIONS_COUNT_PADDING = Cause(
    "positions-count-padding",
    "the same text gives other outputs after more left padding, first at {}",
    "export with a position_ids input and count only real tokens in it, or pad on the right only"
    " and check with --padding right",
)
PADDING_SPOILS_DECODING = Cause(
    "padding-spoils-decoding",
    "decoding after a prompt that was padded on the right differs from unpadded, first at {}",
    "keep padding out of any recurrent or convolution state and out of the positions, or run"
    " prompts of different lengths one at a time",
)
PACKED_LEAK = Cause(
    "packed-leak",
    "sequences that are packed into one row see each other, first at {}",
    "build this layer's mask from the cumulative lengths at run time",
)

# Causality and caches.
CAUSAL_MASK_MISSING = Cause(
    "causal-mask-missing",
    "tokens see their future: there is no causal mask at {}",
    "restore the causal mask, and export from an example of several tokens;"
    " if the model is bidirectional, pass --no-causal",
)
CAUSAL_LEAK = Cause(
    "causal-leak",
    "tokens see their future, first at {}",
    "a query may see keys only up to its own position: check the mask's diagonal and fill"
    " value, and anything else that mixes tokens",
)
CAUSAL_TOO_STRICT = Cause(
    "causal-too-strict",
    "the causal mask hides each token from itself at {}",
    "a query sees keys up to and including its own position: move the mask's diagonal by one;"
    " if this is meant, --accept it into a baseline",
)
CACHE_POSITION = Cause(
    "cache-position",
    "cached decoding differs from prefill: the new tokens have other positions by {}",
    "offset the positions by the length of the cache, read from its shape at run time",
)
CACHE_ALIGNMENT = Cause(
    "cache-alignment",
    "the causal mask is not aligned to the cache at {}",
    "offset the mask's diagonal by the length of the cache",
)
CACHE_MISMATCH = Cause(
    "cache-mismatch",
    "cached decoding differs from prefill, first at {}",
    "check that the cache is joined in order, returned whole and paired with the right layer,"
    " and that new keys get their positions",
)

CACHE_WINDOW = Cause(
    "cache-window",
    "cached decoding differs from prefill: the window is another after a cache at {}",
    "measure the window from each query's position, with the length of the cache added",
)
UNUSED_SLOTS = Cause(
    "unused-slots",
    "what the unused slots of the cache hold changes the outputs, first at {}",
    "hide every slot past the tokens that have been written",
)

# What the config claims.
CONFIG_WINDOW = Cause(
    "config-window",
    "the sliding window is not the config's at {}",
    "export with the window in the mask or the operator, or keep sequences within it",
)
CONFIG_SCALE = Cause(
    "config-scale",
    "the scale of the scores is not the config's at {}",
    "export again with the model's own scale passed to attention",
)
CONFIG_SOFTCAP = Cause(
    "config-softcap",
    "the config's cap on the scores is not applied at {}",
    "export with attn_implementation='eager', since scaled_dot_product_attention has no cap",
)
CONFIG_SINKS = Cause(
    "config-sinks",
    "this kind of model has attention sinks, and there are none at {}",
    "export with attn_implementation='eager', or pass head_sink to GroupQueryAttention",
)
CONFIG_ROTARY = Cause(
    "config-rotary",
    "the rotary angles are not those of the config at {}",
    "export with the config's base and scaling; a choice between short and long factors must be"
    " made in the graph, as tracing keeps only one",
)
CONFIG_HEADS = Cause(
    "config-heads",
    "the number of heads is not the config's at {}",
    "give the optimizer the model's num_heads",
)
CONFIG_CAUSAL = Cause(
    "config-causal",
    "tokens should see each other, and there is a causal mask at {}",
    "export with is_decoder and is_causal off; if the mask is meant, pass --causal",
)
LENGTH_LIMIT = Cause(
    "length-limit",
    "the file does not run at a length that its config, --length or the original has: {} fails",
    "export with tables for the whole length, or compute masks and positions at run time",
)

# Quantization.
ATTENTION_COLLAPSED = Cause(
    "attention-collapsed",
    "the logits are quantized so coarsely that the attention weights are lost at {}",
    "a mask's fill sets the step: leave the Add of the mask and the Softmax in float, for example"
    " with op_types_to_quantize=['MatMul'] or nodes_to_exclude",
)
MASK_QUANTIZED = Cause(
    "mask-quantized",
    "a quantizer was calibrated on a mask's infinite fill, so its scale is not finite: {}",
    "leave the masks and their Add in float, for example with op_types_to_quantize=['MatMul']",
)
TOLERANCE_TOO_WIDE = Cause(
    "tolerance-too-wide",
    "rounding alone destroys the outputs, so no tolerance can judge this file",
    "keep the tensors with the widest range in a wider type, or calibrate without outliers",
)

# The rest of the graph.
SCALE_DIFFERS = Cause(
    "scale-differs",
    "the scores are scaled unlike those of the other layers at {}",
    "give this layer the same scale, usually 1/sqrt(head size)",
)
SOFTMAX_AXIS = Cause(
    "softmax-axis",
    "the softmax is not over the keys at {}",
    "normalise along the axis that the product with V sums over",
)
DROPOUT_ACTIVE = Cause(
    "dropout-active",
    "dropout is left on, so the outputs are random: {}",
    "call model.eval() before the export, and pass dropout_p=0 to SDPA",
)
BATCH_MIXING = Cause(
    "batch-mixing",
    "one batch item depends on the others, first at {}",
    "check the reshapes, transposes, reductions and mask broadcasts around this node",
)
FROZEN_AXIS = Cause(
    "frozen-axis",
    "an axis is declared dynamic, but its size was frozen at export, which shows at {}",
    "export with dynamo=True and dynamic_shapes, from an example whose dynamic axes are all 2 or"
    " more; if the size is meant to be fixed, say so with --size",
)
WRONG_SHAPE = Cause(
    "wrong-shape",
    "an output is not of its declared shape or type",
    "correct the declaration, or the export that produced it",
)
GRAPH_FAILS = Cause(
    "graph-fails",
    "the graph cannot run on valid inputs: {} fails",
    "check what this node assumes about the inputs",
)

# Numbers that do not fit.
EMPTY_ROW_NAN = Cause(
    "empty-row-nan",
    "a query with no visible key gives NaN at {}",
    "fill masked scores with the lowest finite value, or zero the rows that have no key;"
    " if such rows never occur, name the padding that does with --padding",
)
NOT_FINITE = Cause(
    "not-finite",
    "an output is NaN or infinite, starting at {}",
    "guard this operation, for example a division by a count of zero real tokens",
)
FLOAT16_OVERFLOW = Cause(
    "float16-overflow",
    "with tensors stored in half precision, the result is changed by an overflow in {}",
    "keep this node and those that use it in float32 with no cast between them, or export"
    " from model.half(), which does so for norms",
)
FLOAT16_UNDERFLOW = Cause(
    "float16-underflow",
    "with tensors stored in half precision, the result is changed by an underflow in {}",
    "keep this node and those that use it in float32 with no cast between them",
)
POSITIONS_ROUNDED = Cause(
    "positions-rounded",
    "positions are stored in a half type, which cannot count them, at {}",
    "keep positions and rotary angles in float32 until after the sine and cosine",
)

# Against the original.
INPUT_DROPPED = Cause(
    "input-dropped",
    "the original takes {}, and this file does not",
    "an exporter drops an input that nothing reads: check that the model uses it",
)
INPUT_UNPAIRED = Cause(
    "input-unpaired",
    "this file takes {}, and the original has no such input",
    "write a function that takes the file's inputs, and give --against FILE.py:NAME",
)
OUTPUT_UNPAIRED = Cause(
    "output-unpaired",
    "only one of this file and the original has the output {}",
    "give both the same outputs, if need be through a function given as --against FILE.py:NAME",
)
DIFFERS_FROM_ORIGINAL = Cause(
    "differs-from-original",
    "the outputs differ from the original's, first at {}",
    "export, convert or optimise again with this part left as it was",
)
OTHER_WEIGHTS = Cause(
    "other-weights",
    "this file holds another model's weights than the original",
    "name the checkpoint and the revision that the file was exported from",
)
ORIGINAL_FAILS = Cause(
    "original-fails",
    "the original fails on inputs that this file takes, so they were not compared",
    "make the original take them, or leave them out with --padding or --size",
)

# The graph is right, and the runtime is not.
RUNTIME_DIFFERS = Cause(
    "runtime-differs",
    "the graph is right node by node, but the runtime computes something else, first at {}",
    "change the runtime's version or turn off its fusions, as with ORT_DISABLE_ALL in ONNX"
    " Runtime, and report it there",
)
INT8_SATURATION = Cause(
    "int8-saturation",
    "the runtime's products of uint8 and int8 saturate on this CPU; with the same weights as uint8"
    " it is right",
    "quantize with weight_type=QuantType.QUInt8 or reduce_range=True, or use a CPU with VNNI",
)
REFUSED = Cause(
    "refused",
    "the runtime refuses a graph or inputs that can be evaluated node by node",
    "export at another opset, or change the runtime's version",
)
FALLBACK = Cause(
    "fallback",
    "attention did not run on the provider that was named",
    "export attention in a form that this provider has a kernel for",
)
CRASH = Cause(
    "crash", "the runtime crashed or hung", "report it to the runtime; --timeout allows longer"
)
