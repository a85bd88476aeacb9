import io
import os
import re

import openpyxl
import pandas as pd
import pypdf
import pytest
from bs4 import BeautifulSoup

import slotwise as sw
from tables import jobs, machine, policy

SCRIPT, TYPST, FORMULA = "<script>alert(1)</script>", "#panic(1) $a_b$ *c*", "=HYPERLINK(A1)"
TODAY = policy("SEC_PASSWORD_FILE = /etc/hush")
PROPOSAL = TODAY.updated(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, {4096})")


def compared(users, host, proposal=PROPOSAL):
    history = jobs([2000] * 96, peak_memory_mib=1000, user=users * (96 // len(users)))
    return sw.compare(TODAY, proposal, machine(8, 16384).assign(name=host), history, seeds=4)


def text_of(path):
    if path.suffix == ".pdf":
        return " ".join(" ".join(page.extract_text() for page in pypdf.PdfReader(path).pages).split())
    if path.suffix == ".xlsx":
        return " ".join(table.to_csv() for table in pd.read_excel(path, sheet_name=None).values())
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser").get_text(" ")


@pytest.fixture(scope="module")
def comparison():
    return compared(["wanda", "quentin"], "zebra.example.org")


@pytest.fixture(scope="module")
def marked_up():
    start = f'Owner != "{SCRIPT}" && Owner != "{TYPST}"'
    return compared([SCRIPT, TYPST, FORMULA], "<img src=x>", PROPOSAL.updated(START=start))


@pytest.mark.parametrize("ending", ["html", "pdf"])
def test_a_report_gives_the_results_figures(comparison, tmp_path, ending):
    # Slots of 4096 in place of 2048 halve the jobs that fit.
    text = text_of(sw.report(comparison, tmp_path / f"report.{ending}"))
    assert comparison.table["relative"].iloc[0] == pytest.approx(-0.5, abs=0.01)
    assert comparison.verdict.replace("`", "") in text
    assert "50%" in comparison.verdict
    assert "quantize(RequestMemory, {4096})" in text


def test_the_first_page_stands_alone(comparison, tmp_path):
    first = pypdf.PdfReader(sw.report(comparison, tmp_path / "report.pdf")).pages[0].extract_text()
    assert all(part in first for part in ("50%", "±", "RAM", "MODIFY_REQUEST_EXPR_REQUESTMEMORY"))


def test_a_workbook_holds_the_tables(comparison, tmp_path):
    table = pd.read_excel(sw.report(comparison, tmp_path / "report.xlsx"), sheet_name="table")
    assert list(table["proposal"]) == pytest.approx(list(comparison.table["proposal"]), nan_ok=True)


def test_a_page_needs_no_network_and_runs_nothing(marked_up, tmp_path):
    html = sw.report(marked_up, tmp_path / "report.html", keep_names=True).read_text(encoding="utf-8")
    page = BeautifulSoup(html, "html.parser")
    assert not page.select("script, link, iframe, a")
    assert page.select("img")
    assert all(tag["src"].startswith("data:") for tag in page.select("[src]"))
    assert SCRIPT in page.get_text()


def test_markup_stays_text_in_a_pdf(marked_up, tmp_path):
    text = text_of(sw.report(marked_up, tmp_path / "report.pdf", keep_names=True))
    assert f'Owner != "{TYPST}"' in text


def test_a_formula_stays_text_in_a_spreadsheet(marked_up, tmp_path):
    workbook = openpyxl.load_workbook(sw.report(marked_up, tmp_path / "report.xlsx", keep_names=True))
    assert {cell.data_type for row in workbook["by_user"] for cell in row if cell.value == FORMULA} == {"s"}
    csv = sw.report(marked_up, tmp_path / "users.csv", keep_names=True, table="by_user").read_text()
    assert f"'{FORMULA}" in set(pd.read_csv(io.StringIO(csv))["user"])


@pytest.mark.parametrize("ending", ["html", "pdf", "xlsx"])
def test_names_are_replaced_unless_asked_for(comparison, tmp_path, ending):
    file = tmp_path / f"report.{ending}"
    assert not re.search("wanda|quentin|zebra|hush", text_of(sw.report(comparison, file)))
    kept = text_of(sw.report(comparison, file, keep_names=True))
    assert "wanda" in kept
    assert "hush" not in kept


def test_a_failed_export_leaves_the_old_file(comparison, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (file := tmp_path / "report.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(sw.InputError, match="No space"):
        sw.report(comparison, file)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
