"""What the config that comes with a file says of its attention. None is no claim."""

from dataclasses import dataclass

from .rotary import Rotary


@dataclass(frozen=True)
class LayerClaims:
    window: int | None = None
    """The keys that the last query sees, its own included. 0 is all of them."""
    may_be_full: bool = False
    """Only some layers have the window, and the config does not say which."""
    rotary: Rotary | None = None


@dataclass(frozen=True)
class Claims:
    source: str = ""
    """The config's file."""
    layers: tuple[LayerClaims, ...] = ()
    """Those with self-attention, in order."""
    heads: int | None = None
    width: int | None = None
    scale: float | None = None
    has_usual_scale: bool = False
    """Nothing in the config hints at another scale than 1/sqrt(head size)."""
    softcap: float | None = None
    has_sinks: bool = False
    is_causal: bool | None = None
    max_length: int | None = None
    is_encoder_decoder: bool = False
    image: tuple[int, int, int] | None = None
    """Channels, height and width."""

    @property
    def thresholds(self) -> set[int]:
        """The lengths past which a layer changes its ways."""
        switches = {layer.rotary.switch for layer in self.layers if layer.rotary}
        return set(filter(None, switches | {layer.window for layer in self.layers}))
