"""The catalogue of faults. Where several explain the same outputs, the earlier is named."""

from . import arithmetic, layout, masking, recurrent, serving, softmax, terms
from .fault import Fault

FAULTS: dict[str, Fault] = {
    fault.name: fault
    for file in (recurrent, terms, masking, serving, layout, softmax, arithmetic)
    for fault in file.FAULTS
}
