"""Lengths at which a graph's own constants say that it changes its ways."""

from collections.abc import Collection

from .network import Network
from .walking import constant, operands

_COMPARING = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_SHIFTING = ("Add", "Sub", "Trilu")
_SHORTEST, _LONGEST = 64, 2**20


def thresholds(network: Network, contents: Collection[str]) -> set[int]:
    """Whole numbers that positions are compared with or moved by, as for a window or a switch.

    `contents` are the inputs that are no positions.
    """
    found = {site.window for site in network.sites if site.window}
    for node in network.nodes:
        if node.op_type not in (*_COMPARING, *_SHIFTING):
            continue
        if network.sources(*operands(node)).intersection(contents):
            continue
        for stored in map(constant, operands(node)):
            if stored is None or stored.size != 1:
                continue
            number = abs(float(stored.numpy().item()))
            # A float that is added is more likely a mask's fill than a length.
            if stored.dtype.is_integer() or (node.op_type in _COMPARING and number.is_integer()):
                found.add(int(number))
    return {number for number in found if _SHORTEST <= number <= _LONGEST}
