"""The pages in a real browser. Each sits in a frame, so its own content policy stays in force."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from report.samples import HOSTILE, check, hostile_report, opcheck, report, result, save

from opcheck.report import text
from opcheck.report.model import Sweep

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not on PATH")

DRIVER = """<!doctype html><meta charset="utf-8"><pre id="seen"></pre><script>
const seen = {errors: []};
const pause = () => new Promise((done) => setTimeout(done, 300));
let page;
const texts = (selector) => [...page.document.querySelectorAll(selector)].map((node) => node.textContent);
async function open(name) {
  const frame = Object.assign(document.createElement("iframe"), {src: name, width: 1200, height: 800});
  await new Promise((done) => { frame.onload = done; document.body.append(frame); });
  page = frame.contentWindow;
  page.addEventListener("error", (event) => seen.errors.push(event.message));
}
async function click(selector) { page.document.querySelector(selector).click(); await pause(); }
async function enter(selector, value) {
  const field = page.document.querySelector(selector);
  field.value = value;
  field.dispatchEvent(new Event("input", {bubbles: true}));
  await pause();
}
async function tour() {
  await open("report.html");
  await click("[href='#matrix']");
  seen.operators = texts(".matrix tbody th");
  seen.cells = texts(".matrix tbody tr:first-child td");
  await click("button.cell.mismatch");
  seen.panel = texts("#panel dd");
  await click(".close");
  await enter("#search", "OP77");
  seen.searched = texts(".matrix tbody th");
  await enter("#search", "");
  await enter("#state", "findings");
  seen.filtered = texts(".matrix tbody th");
  await enter("#state", "");
  await click("[href='#findings']");
  seen.findings = texts("#view summary b");
  await click("[href='#results']");
  await click(".more");
  seen.results = texts("#view .item").length;
  await click("[href='#accuracy']");
  seen.bars = texts("#view rect title");
  seen.card = texts(".card .counts a");
  await click("[href='#open']");
  seen.waived = texts(".waived tr:not(:first-child) > *, .waived tbody tr > *");
  await click(".waived .link");
  seen.waivedCases = texts("#panel summary small");
  await click(".close");
  await click("[href='#sweeps']");
  seen.points = texts("#view circle title");
  await click("[href='#trend']");
  seen.trend = texts("#view circle title");
  seen.movers = texts(".matrix tbody tr");

  await open("hostile.html");
  seen.hostile = texts(".matrix tbody th");
  await click("button.cell");
  for (const tab of ["findings", "results", "accuracy", "trend", "run"]) await click(`[href='#${tab}']`);
  seen.scripts = [page.document.scripts.length, page.document.title.includes("owned")];

  await open("diff.html");
  seen.changed = texts(".changes tbody th");
  await enter("#search", "calc");
  seen.found = texts(".changes tbody:not([hidden]) th");
}
tour().catch((error) => seen.errors.push(String(error)))
  .then(() => { document.getElementById("seen").textContent = JSON.stringify(seen); });
</script>"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    sweep = Sweep(4, 0.5, 3.0, 2.0, [(2.0, "inf")], [(-1e-30, 0.0), (0.0, 0.5), (2.0, 3.0), (9.0, None)])
    clean = [result(case=f"c{n}", op=f"torch.op{n}") for n in range(300)]
    clean[7].checks = [check(total=200, open=10, excused={"pole": 10, HOSTILE[0]: 3})]
    clean[8].checks = [check(total=736)]
    bad = result(check("output", "mismatch", 900, sweep=sweep), op="torch.wrong", dtype="float16")
    old = save(folder / "old.json", report(*clean, result(op="torch.wrong"), started="2026-01-01"))
    new = save(folder / "new.json", report(*clean, bad, started="2026-01-02"))
    before, after = save(folder / "a.json", hostile_report("pass")), save(folder / "b.json", hostile_report())
    opcheck("report", new, old, "-o", folder / "report.html")
    opcheck("report", before, after, "-o", folder / "hostile.html")
    opcheck("diff", before, after, "-o", folder / "diff.html")
    (folder / "driver.html").write_text(DRIVER)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", "--virtual-time-budget=60000", "--dump-dom"),
        f"--user-data-dir={folder / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    done = subprocess.run(
        [BROWSER, *flags, (folder / "driver.html").as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=180,
    )
    dumped = re.search(r'<pre id="seen">(.+?)</pre>', done.stdout)
    assert dumped, done.stderr[-2000:]
    return json.loads(html.unescape(dumped[1]))


# One test, so that a parallel run starts one browser.
def test_a_reader_can_find_a_bug_in_the_pages(seen):
    assert seen["errors"] == []
    assert seen["operators"][0] == "torch.wrong" and seen["cells"] == ["", "1!", ""]
    assert len(seen["operators"]) < 301, "rows out of view are drawn later"
    assert "1.75" in seen["panel"] and seen["panel"][-1].startswith("opcheck run --op torch.wrong")
    assert seen["searched"] == ["torch.op77"]
    assert seen["filtered"] == seen["findings"] == ["torch.wrong"]
    assert seen["results"] == 200
    assert seen["bars"] == ["300 passing results: ≤0.5 ULP", "1 finding: ≤1e3 ULP"]
    assert seen["card"] == ["10 open and 3 excused of 1,000 elements (1.3%)"]
    rules = f"pole 10, {HOSTILE[0]} 3"
    assert seen["waived"] == [
        *("All", "cpu", "10", "3", "1,000", "1.3%", rules),
        *("torch.op7", "cpu", "10", "3", "200", "6.5%", rules),
    ]
    assert seen["waivedCases"] == ["cpu · 0.5 ULP · 10 open and 3 excused of 200 elements"]
    assert seen["points"][2:] == ["near 2: 3 ULP", "near 9: not finite"]
    assert seen["trend"] == ["old.json: 0", "new.json: 1"] and seen["movers"] == ["torch.wrong cpu0.51!"]

    names = sorted(map(text.plain, HOSTILE))
    assert sorted(seen["hostile"]) == sorted(seen["changed"]) == names
    assert seen["scripts"] == [3, False]
    assert seen["found"] == [HOSTILE[2]]
