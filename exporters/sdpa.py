"""scaled_dot_product_attention through each of PyTorch's exporters."""

from functools import partial

from .route import SDPA_MODULE, Route, Signature, as_sdpa


def _dynamo(signature: Signature, opset: int | None = None) -> bytes:
    from .modules import Layer, sdpa
    from .tracing import with_dynamo

    return with_dynamo(Layer(signature, sdpa), signature, opset_version=opset)


def _torchscript(signature: Signature) -> bytes:
    from .modules import Layer, sdpa
    from .tracing import with_torchscript

    return with_torchscript(Layer(signature, sdpa), signature)


_opset_23 = partial(_dynamo, opset=23)

ROUTES = (
    Route("dynamo", SDPA_MODULE, as_sdpa, _dynamo),
    Route("dynamo+static", SDPA_MODULE, as_sdpa, _dynamo, static=True),
    Route("dynamo-attention", SDPA_MODULE, as_sdpa, _opset_23, operator="Attention"),
    Route(
        "dynamo-attention+static",
        SDPA_MODULE,
        as_sdpa,
        _opset_23,
        static=True,
        operator="Attention",
    ),
    Route("torchscript", SDPA_MODULE, as_sdpa, _torchscript),
    Route("torchscript+static", SDPA_MODULE, as_sdpa, _torchscript, static=True),
)
