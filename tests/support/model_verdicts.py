"""What the tests ask of a model's report."""


def causes(report):
    return {result.cause for result in report.results if result.failed}


def scenarios(report, *statuses):
    return {result.tags[0] for result in report.results if result.status in statuses}


def remarks(report):
    return "\n".join(report.environment["remarks"])


def not_tested(report):
    return "\n".join(report.not_tested)


def sites(report):
    return report.environment["model"]["sites"]


def assert_passes(report, *tested):
    """And that these scenarios were among those compared."""
    assert not {(r.case, r.diagnosis, r.detail) for r in report.results if r.failed}
    assert report.exit_status == 0
    assert {"unpadded", "agreement", *tested} <= scenarios(report, "pass")


def assert_fails(report, cause, place=""):
    """With this cause and no other, and each time at this place."""
    failures = [result for result in report.results if result.failed]
    assert causes(report) == {cause}, {(r.case, r.diagnosis) for r in failures}
    assert not {result.diagnosis for result in failures if place not in result.diagnosis}
    assert all(result.remedy for result in failures)
    assert report.exit_status == 1
