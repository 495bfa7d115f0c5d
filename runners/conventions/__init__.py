"""The ways to call a kernel, by the name of their route."""

from .convention import Convention
from .flash import Flash
from .kvcache import FlashWithCache
from .varlen import FlashVarlen

BY_ROUTE: dict[str, type[Convention]] = {
    "direct": Convention,
    "flash": Flash,
    "flash-varlen": FlashVarlen,
    "flash-kvcache": FlashWithCache,
}
