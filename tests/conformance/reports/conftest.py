from dataclasses import replace

import pytest
from faulty import minus_a_billion

from attncheck.conformance.kernel import check_kernel
from attncheck.conformance.reports.report import Report
from attncheck.conformance.results.ids import CheckId, Label

HOSTILE = (
    "</script><img src=x onerror=alert(1)> | `a` **b** [c](d) @e \x00\x1b[31m{{ 7*7 }} ]]> é _f_"
)


@pytest.fixture(scope="package")
def report():
    return check_kernel(minus_a_billion, pattern="cross", dtypes=["float32"])


@pytest.fixture
def hostile(report):
    def spoilt(result):
        texts = dict.fromkeys(("diagnosis", "detail", "remedy", "rerun", "note", "region"), HOSTILE)
        place = result.check_id.place._replace(runtime=Label(HOSTILE))
        return replace(result, check_id=CheckId(result.case, place), **texts)

    changed = [spoilt(result) if result.failed else result for result in report.results]
    return Report(replace(report.context, remarks=(HOSTILE,), not_tested=(HOSTILE,)), changed)
