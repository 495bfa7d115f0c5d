import pytest
from calibration import is_a_fault, named_cause
from faulty import CAUSES
from honest import wide

from attncheck.conformance.kernel import check_kernel
from attncheck.conformance.reports.summary import causes
from attncheck.reference.faults import FAULTS
from attncheck.spec.dtypes import DEFAULT_DTYPES


def test_the_catalogue_run_as_a_black_box_gets_its_own_names():
    """Each fault in one dtype. The benchmark takes every pair."""
    named = {}
    for number, fault in enumerate(FAULTS.values()):
        dtypes = [dtype for dtype in DEFAULT_DTYPES if is_a_fault(fault, dtype)]
        named[fault.name] = named_cause(fault, dtypes[number % len(dtypes)])
    wrong = {name: cause for name, cause in named.items() if cause != name}
    assert wrong == {"performer": "wrong-values", "dropout-left-on": "wrong-values"}


@pytest.mark.parametrize("kernel", CAUSES, ids=lambda kernel: kernel.__name__)
def test_mistakes_written_without_the_catalogue_are_named(kernel):
    report = check_kernel(kernel, dtypes=["float32"])
    named = [group.example.cause for group in causes(report.results, "fail", "error")]
    assert report.exit_status == 1
    assert named[0] in CAUSES[kernel]
    assert set(named) <= {*CAUSES[kernel], "wrong-values"}


def test_an_unknown_fault_is_located_and_not_guessed_at():
    def odd(q, k, v, **options):
        out = wide(q, k, v, **options)
        out[1, 2, 3:6] += 0.5
        return out

    (result,) = check_kernel(odd, dtypes=["float32"], pattern="core.plain/").results
    assert (result.cause, result.remedy) == ("wrong-values", None)
    assert "no known fault fits" in result.diagnosis
    assert "batch items 1; heads 2; rows 3 to 5" in result.detail
