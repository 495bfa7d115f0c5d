"""The HTML page, in a real browser."""

import base64
import re
from dataclasses import replace

import numpy as np
import plugged
import pytest
from browser import opened
from faulty import minus_a_billion
from needs import program
from running import ROOT, attncheck

from attncheck.conformance import gate
from attncheck.conformance.kernel import check_kernel
from attncheck.conformance.reports.merge import merge, merged
from attncheck.conformance.reports.pages import to_html
from attncheck.conformance.reports.report import Report

pytestmark = program("chromium", "chromium-browser", "google-chrome")
EMPTY_HEAD = "all-masked.block-head-bool/dynamo/ort-cpu/float32"


def written(report, folder):
    (path := folder / "page.html").write_text(to_html(report.overview()))
    return path


def doubled_gradient(q, k, v, **options):
    import torch

    k = 2 * k - k.detach()
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, **options)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Several runtimes, a crash, a runtime that cannot run, gradients and a wide mask."""
    folder = tmp_path_factory.mktemp("mixed")
    selection = ("--route", "onnx-op+24", "-k", "cross.one-", "--dtype", "float32")
    options = ("--runtime", "moody", "--runtime", "tensorrt", "--json", folder / "a.json")
    attncheck("run", *selection, *options, env=plugged.install(folder, "SIGSEGV"), status=3)
    cases = [
        "all-masked.block-head-bool/",
        "all-masked.tiled/",
        "all-masked.row-add/",
        "not-finite",
    ]
    parts = {
        "crash": merge(folder / "a.json"),
        "gate": gate.run(cases, runtimes="ort-cpu", routes="dynamo", dtypes="float32"),
        "gradients": check_kernel(
            doubled_gradient, grad=True, pattern="grad.plain/", dtypes="float32"
        ),
    }
    return written(merged(parts), folder)


def shown(page):
    return int(page.inner_text("#shown").split()[0])


def test_it_works_offline_with_20000_results_and_keeps_text_as_text(hostile, tmp_path):
    many = [
        replace(r, check_id=r.check_id._replace(case=f"{n} {r.case}"))
        for n in range(2500)
        for r in hostile.results
    ]
    with opened(written(Report(hostile.context, many), tmp_path)) as (page, events):
        assert shown(page) == len(many) >= 20_000
        assert page.locator("*").count() < 3000, "rows must be built only when they are opened"
        assert page.locator(".map").count() == 4
        assert page.locator("img").count() == 0
        card = page.inner_text("article")
        assert all(text in card for text in ("5.1 No visible key", "</script><img", "{{ 7*7 }}"))
        page.click("td.fail button")
        assert shown(page) == 2500
        page.click("button[type=reset]")
        page.fill("[name=search]", "2499 speech")
        assert shown(page) == 1
        assert events == []


def test_the_address_holds_the_view(mixed):
    with opened(mixed) as (page, events):
        everything = shown(page)
        page.select_option("[name=runtime]", "ort-cpu")
        of_runtime = shown(page)
        page.select_option("[name=status]", "known")
        assert shown(page) < of_runtime < everything
        page.click("article summary")
        page.wait_for_url("**toggled**")
        page.reload()
        assert page.input_value("[name=status]") == "known"
        assert page.locator(".map").count() == 4
        page.go_back()
        assert (page.input_value("[name=status]"), shown(page)) == ("", of_runtime)
        page.go_back()
        assert (page.input_value("[name=runtime]"), shown(page)) == ("", everything)
        page.goto(f"{mixed.as_uri()}#runtime=gone&toggled=cause+999")
        assert shown(page) == everything
        assert events == []


def test_a_cell_shows_all_its_causes_with_remedies_and_clauses(mixed):
    with opened(mixed, viewport={"width": 1200, "height": 800}) as (page, _):
        page.click("button[title^='all-masked, ort-cpu, dynamo']")
        cards = page.locator("#causes article").all()
        assert len(cards) == 2
        for card in cards:
            assert re.search("(?s)safe_translations.*5.1 No visible key", card.inner_text())
            assert 0 <= card.bounding_box()["y"] < 800
        page.click("button[type=reset]")
        page.fill("[name=search]", "safe_translations")
        assert page.locator("#causes article").count() == 2
        page.click(".note a")
        page.wait_for_function("!document.querySelector('article')")
        assert "(note)" in page.inner_text("#passes")


def test_a_map_explains_the_failure_and_is_read_by_keyboard(mixed):
    with opened(mixed) as (page, _):
        page.fill("[name=search]", EMPTY_HEAD)
        mask, _, actual, error = page.locator("figure").all()
        assert "head 1" in mask.inner_text()
        assert mask.locator(".readout").inner_text().endswith("= hidden")
        _, row, column, got = re.search(
            r"out\[(\d+), (\d+), (\d+)\]: got ([-\d.]+)", page.inner_text("article")
        ).groups()
        assert actual.locator(".readout").inner_text() == f"[{row}, {column}] = {got}"
        actual.locator(".map").press("ArrowLeft")
        assert actual.locator(".readout").inner_text().startswith(f"[{row}, {int(column) - 1}] = ")
        assert "16 of 32 features" in actual.inner_text()
        colours = error.locator(".scale i").evaluate_all("all => all.map(i => i.style.background)")
        assert len(set(colours)) == len(colours) >= 6


def test_a_command_is_copied_by_keyboard(mixed):
    with opened(mixed) as (page, _):
        page.fill("[name=search]", EMPTY_HEAD)
        page.locator("article details details summary").focus()
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        page.fill("[name=search]", "")
        page.keyboard.press("Control+V")
        assert re.fullmatch(
            f"attncheck run .* -k {EMPTY_HEAD} -v", page.input_value("[name=search]")
        )


def test_passes_are_plotted_and_the_worst_comes_first(mixed):
    with opened(mixed) as (page, _):
        assert page.locator("#passes svg rect").count() > 0
        shares = [
            float(s.partition("%")[0]) for s in page.locator("#passes summary").all_inner_texts()
        ]
        assert shares == sorted(shares, reverse=True)
        assert shares[0] > 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_everything_opens_and_fits_a_phone(mixed, scheme):
    with opened(mixed, viewport={"width": 390, "height": 800}, color_scheme=scheme) as (
        page,
        events,
    ):
        while page.locator("details:not([open])").count():
            page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            page.wait_for_function(
                "[...document.querySelectorAll('details[open]')].every(d => d.children.length > 1)"
            )
        text = page.inner_text("body")
        for expected in ("the process crashed", "tensorrt cannot run", "(dk, ", "32 of 600 keys"):
            assert expected in text
        assert not re.search(r"undefined|\[object|\bnull\b", text)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        is_white = page.evaluate("getComputedStyle(document.body).background").count("255") == 3
        assert is_white == (scheme == "light")
        assert events == []


def test_maps_from_the_first_release_are_drawn(tmp_path):
    report = merge(ROOT / "tests/stored/format-1/results.json")
    with opened(written(report, tmp_path)) as (page, events):
        assert page.locator(".map").count() == 4
        assert "Indexes count from out[1, 1, 0, 0]" in page.inner_text("article")
        assert events == []


def test_the_mask_shows_the_empty_row_beside_visible_keys():
    (result,) = check_kernel(minus_a_billion, pattern="all-masked.tiled/", dtypes="float32").results
    mask = result.maps["panels"]["mask"]
    values = np.frombuffer(base64.b64decode(mask["data"]), "<f4").reshape(mask["shape"])
    assert np.isneginf(values[mask["rows"]["shown"].index(mask["worst"][0])]).all()
    assert np.isfinite(values).any()
