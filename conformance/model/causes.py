"""Each cause of failure: what it means, and what to do about it."""

from dataclasses import dataclass

_CAUSES = {
    "no-attention": (
        "no attention was found in this file, so nothing was checked{}",
        "attention is recognised as a softmax between two matrix products, or a fused operator",
    ),
    "random-outputs": (
        "every output is random, so none can be compared: {}",
        "take the noise as an input, or export the part of the model that comes before it",
    ),
    "mask-missing": (
        "the padding mask does not reach {}",
        "pass the mask to this layer, and export with a padded example",
    ),
    "mask-as-length": (
        "the mask is reduced to a length, which is right only for right padding, at {}",
        "keep the mask (use_raw_attention_mask in ONNX Runtime's optimizer), or pad on the right"
        " only and check with --padding right",
    ),
    "mask-inverted": (
        "the mask hides the real tokens and shows the padding at {}",
        "invert the mask; if 1 is meant to hide a token, say so with --role NAME=hide-mask",
    ),
    "mask-too-weak": (
        "the mask lowers padded scores too little to hide them at {}",
        "fill masked scores with the lowest finite value or -inf before the softmax",
    ),
    "mask-ineffective": (
        "real tokens attend to padding although the mask reaches {}",
        "apply the mask along the keys, before a softmax over the keys",
    ),
    "padding-leak": (
        "padded content reaches real tokens outside attention, at {}",
        "zero or mask the padded positions before this operation",
    ),
    "padding-changes-result": (
        "appending padding changes the real tokens, first at {}",
        "derive positions, scales and averages from the mask, not from the padded length",
    ),
    "causal-mask-missing": (
        "tokens see their future: there is no causal mask at {}",
        "restore the causal mask, and export from an example of several tokens;"
        " if the model is bidirectional, pass --no-causal",
    ),
    "causal-leak": (
        "tokens see their future, first at {}",
        "a query may see keys only up to its own position: check the mask's diagonal and fill"
        " value, and anything else that mixes tokens",
    ),
    "causal-too-strict": (
        "the causal mask hides each token from itself at {}",
        "a query sees keys up to and including its own position: move the mask's diagonal by one;"
        " if this is meant, pass --no-causal",
    ),
    "scale-differs": (
        "the scores are scaled unlike those of the other layers at {}",
        "give this layer the same scale, usually 1/sqrt(head size)",
    ),
    "cache-position": (
        "cached decoding differs from prefill: the new tokens have other positions by {}",
        "offset the positions by the length of the cache, read from its shape at run time",
    ),
    "cache-alignment": (
        "cached decoding differs from prefill: the causal mask is not aligned to the cache at {}",
        "offset the mask's diagonal by the length of the cache",
    ),
    "cache-mismatch": (
        "cached decoding differs from prefill, first at {}",
        "check that the cache is joined in order, returned whole and paired with the right layer,"
        " and that new keys get their positions",
    ),
    "softmax-axis": (
        "the softmax is not over the keys at {}",
        "normalise along the axis that the product with V sums over",
    ),
    "dropout-active": (
        "dropout is left on, so the outputs are random: {}",
        "call model.eval() before the export, and pass dropout_p=0 to SDPA",
    ),
    "input-dropped": (
        "the --against file takes {}, and this file does not",
        "an exporter drops an input that nothing reads: check that the model uses it",
    ),
    "batch-mixing": (
        "one batch item depends on the others, first at {}",
        "check the reshapes, transposes, reductions and mask broadcasts around this node",
    ),
    "frozen-axis": (
        "an axis is declared dynamic, but its size was frozen at export: {}",
        "export with dynamo=True, from an example whose dynamic axes are all 2 or more;"
        " if the size is meant to be fixed, say so with --size",
    ),
    "wrong-shape": (
        "an output is not of its declared shape or type{}",
        "correct the declaration, or the export that produced it",
    ),
    "graph-fails": (
        "the graph cannot run on valid inputs: {}",
        "check what this node assumes about the inputs",
    ),
    "empty-row-nan": (
        "a query with no visible key gives NaN at {}",
        "fill masked scores with the lowest finite value, or zero the rows that have no key;"
        " if such rows never occur, name the padding that does with --padding",
    ),
    "not-finite": (
        "an output is NaN or infinite, starting at {}",
        "guard this operation, for example a division by a count of zero real tokens",
    ),
    "float16-overflow": (
        "with tensors stored in half precision, the result is changed by an overflow in {}",
        "keep this node and those that use it in float32 with no cast between them, or export"
        " from model.half(), which does so for norms",
    ),
    "float16-underflow": (
        "with tensors stored in half precision, the result is changed by an underflow in {}",
        "keep this node and those that use it in float32 with no cast between them",
    ),
    "differs-from-original": (
        "the outputs differ from those of the --against file, first at {}",
        "convert or optimise again with this part left as it was",
    ),
    "runtime-differs": (
        "the graph is right node by node, but the runtime computes something else{}",
        "turn off the runtime's graph optimisations or change its version, and report it there",
    ),
    "refused": (
        "the runtime refuses a graph or inputs that can be evaluated node by node{}",
        "export at another opset, or change the runtime's version",
    ),
    "fallback": (
        "attention did not run on the provider that was named{}",
        "export attention in a form that this provider has a kernel for",
    ),
    "crash": ("the runtime crashed or hung{}", "report it to the runtime; --timeout allows longer"),
}


@dataclass(frozen=True)
class Finding:
    cause: str
    place: str = ""
    detail: str = ""

    @property
    def diagnosis(self) -> str:
        return _CAUSES[self.cause][0].format(self.place)

    @property
    def remedy(self) -> str:
        return _CAUSES[self.cause][1]
