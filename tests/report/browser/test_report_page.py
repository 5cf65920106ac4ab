"""A report's page, used as a reader would."""

import re

from report.samples import HOSTILE, opcheck

from opcheck.report import text

TITLES = "#view summary > span:nth-child(2) b"
EXP = "#view summary", "torch.exp on cpu"


def test_the_first_screen_has_the_findings_by_region_as_the_terminal_has(reader):
    reader.open("report.html")
    table = opcheck("report", reader.folder / "new.json").out
    assert reader.texts(TITLES)[:-1] == re.findall(r"^\d+\. \[.*?\] (\S+)", table, re.MULTILINE)
    assert reader.texts(".chips button") == ["3 ordinary", "1 huge", "1 non-finite", "1 known"]
    assert reader.box("section:nth-of-type(2) .item")["y"] < 600
    reader.choose("region", "tiny")
    assert reader.texts("#view h2") == [
        "Tiny 1 finding only where an input or the answer is near underflow, in 1 case"
    ]


def test_the_address_holds_the_view_and_back_gives_the_one_before(reader):
    def view():
        return (
            reader.value("dtype"),
            reader.texts(".item[open] .command"),
            reader.texts("#panel h2"),
        )

    reader.open("report.html")
    views = [view()]
    for step in (
        lambda: reader.choose("dtype", "float16"),
        lambda: reader.click(*EXP),
        lambda: reader.click("button", "See 2 cases"),
    ):
        step()
        assert view() not in views
        views.append(view())
    reader.page.reload()
    assert view() == views[3]
    for earlier in views[2::-1]:
        reader.page.go_back()
        assert view() == earlier
    reader.page.go_forward()
    assert view() == views[1]


def test_a_link_opens_its_case_far_down_a_list_or_says_that_it_is_gone(reader):
    reader.open("report.html", "#results?case=erf/float32/8,normal/0bf16a+on+cpu", anew=True)
    assert reader.texts(".item[open] dd")[-1] == "unsupported: because of unsupported"
    assert 0 < reader.box(".item[open]")["y"] < 740
    reader.open("report.html", "#findings?dtype=float8&finding=gone%ZZ", anew=True)
    assert "“gone%ZZ”, which is not among" in reader.texts(".warning")[0]
    assert reader.value("dtype") == "float8" and reader.texts(".hint") == ["No result matches."]
    reader.click("#clear")
    assert len(reader.texts(TITLES)) == 6


def test_a_findings_case_and_command_follow_the_filters(reader):
    reader.open("report.html")
    reader.click(*EXP)
    for dtype in ("float16", "float32", "float64"):
        reader.choose("dtype", dtype)
        shown = " ".join(reader.texts(".item[open] dd"))
        assert set(re.findall(r"float\d+", shown)) == {dtype} and f"--case exp/{dtype}/8,normal" in shown
    reader.on(".copy", "node.focus()")
    reader.press("Enter")
    assert reader.page.evaluate("navigator.clipboard.readText()") == reader.texts(".command")[0]
    reader.choose("dtype", "")
    reader.choose("backend", "onnxruntime")
    reader.click("#view summary")
    assert "--backend onnxruntime" in reader.texts(".command")[0]


def test_the_trend_agrees_with_each_nights_report_and_follows_the_filters(reader):
    def nights():
        cells = reader.texts("section:first-of-type .nights tr > *")
        width = cells.index("versions") + 1
        return [dict(zip(cells, cells[at : at + width], strict=False)) for at in (2 * width, width)]

    reader.open("report.html", "#trend")
    old, new = nights()
    for name, night in (("old", old), ("new", new)):
        own = re.search("^cpu: (.*)", opcheck("report", reader.folder / f"{name}.json").out, re.MULTILINE)[1]
        counts = {f"{count} {state}" for state, count in night.items() if count.isdigit() and int(count)}
        assert counts == set(own.split(", "))
    assert new["since the one before"] == "1 fixed 1 newly run 3 newly failing 1 no longer run"
    assert [night["versions"] for night in (old, new)] == [
        f"torch 2.13.0 onnxruntime 1.{n}.0" for n in (31, 32)
    ]
    assert "torch.exp cpu 1! 3! 2 newly failing" in reader.texts(".movers tr")
    reader.choose("dtype", "float16")
    old, new = nights()
    assert (old["mismatch"], new["mismatch"]) == ("1", "2")
    assert new["since the one before"] == "1 newly run 1 newly failing"
    reader.search("tanh")
    assert reader.texts(".movers tbody tr") == ["torch.tanh cpu n/a 0.5 1 newly run"]


def test_a_failure_that_has_no_size_shows_its_cause(reader):
    reader.open("report.html", "#results?status=findings&backend=cpu")
    sides = dict(zip(reader.texts("summary code"), reader.texts("summary small"), strict=True))
    assert {name.split("/")[0]: side for name, side in sides.items() if "exp" not in name} == {
        "sum": "cpu · ordinary · wrong shape",
        "cosh": "cpu · huge · infinite",
        "acos": "cpu · non-finite · NaN",
    }
    for op in ("sum", "cosh", "acos"):
        reader.click("summary", f"{op}/")
    assert "ULP" not in " ".join(reader.texts(".item[open]"))
    reader.click("#tabs a", "Accuracy")
    assert reader.texts(".histogram tbody tr") == ["≤ 1e3 ULP 4", "NaN 1", "infinite 1", "wrong shape 1"]


def test_a_search_finds_what_a_finding_shows(reader):
    reader.open("report.html")
    for words, found in {
        "NaN": ["acos"],
        "inf cpu": ["cosh"],
        "bf16": ["cosh", "exp"],
        "half": ["exp"],
        "float16": ["exp"],
        "fp32 shape": ["sum"],
        "ops-7": ["exp"],
    }.items():
        reader.search(words)
        assert reader.texts(TITLES) == [f"torch.{op}" for op in found], words
    reader.click("#clear")
    missed = """() => {
        for (const summary of document.querySelectorAll("#view summary")) summary.click();
        for (const button of document.querySelectorAll(".item button")) button.remove();
        const shown = [...document.querySelectorAll(".item")].map((item) => item.innerText.split(/\\s+/));
        const words = entriesOf(RESULTS).sort((a, b) => (a.group.known !== null) - (b.group.known !== null));
        return words.flatMap(({ own }, at) => shown[at].filter((word) => {
            address.query.set("q", word);
            return !own.some(filter());
        }));
    }"""
    assert set(reader.page.evaluate(missed)) <= {"·"}


def test_the_matrix_and_its_panel_work_by_keyboard(reader):
    reader.open("report.html", "#matrix")
    assert reader.texts(".card .counts a") == ["10 open and 3 excused of 536 elements (2.4%)"]
    assert len(reader.texts(".matrix tbody tr")) < 100, "rows out of view are drawn later"
    reader.on("#sort", "node.focus()")
    reader.press("Enter", "Tab")
    assert reader.focus == "torch.acos" and "sort=name" in reader.fragment
    reader.press("ArrowDown", "ArrowRight", "Enter")
    assert reader.texts("#panel h2") == ["torch.cosh on cpu, bfloat16"] and "inf" in reader.texts("#panel dd")
    reader.press("Escape")
    reader.page.wait_for_url(re.compile(r"#matrix\?sort=name$"))
    assert reader.focus == "1!"
    reader.press("Shift+Tab")
    assert reader.focus.startswith("operator"), "the cells are one stop together"


def test_open_and_excused_elements_are_listed(reader):
    reader.open("report.html", "#open")
    assert reader.texts(".waived tbody tr") == [f"torch.tan cpu 10 3 200 6.5% pole 10, {HOSTILE[0]} 3"]
    reader.click(".waived .link")
    assert reader.texts("#panel summary small") == ["cpu · 0.5 ULP · 10 open and 3 excused of 200 elements"]


def test_a_sweeps_worst_range_can_be_read_and_zoomed(reader):
    def reading():
        point, low, high = re.fullmatch(
            r"(.*) Showing (\S+) to (\S+)\.", reader.texts(".readout")[0]
        ).groups()
        return point, float(low), float(high)

    reader.open("sweep.html")
    assert reader.texts(".worst") == [
        "Worst range: 2.0 to 2.5, 900 ULP at 2.37841423",
        "Worst range: 9.0 to nan, NaN or infinite at 9",
    ]
    assert reading() == ("At 2.37841423: 900 ULP.", -1024, 1024)
    reader.on(".plot", "node.focus()")
    reader.press("w", "ArrowLeft")
    point, low, high = reading()
    assert point == "At 2.25: 100 ULP." and 1 < low < 2 and 2.5 < high < 5
    reader.press("+")
    zoomed = reading()[1:]
    assert low < zoomed[0] < 2.25 < zoomed[1] < high
    reader.page.reload()
    assert reading()[1:] == zoomed
    reader.page.go_back()
    assert reading()[1:] == (low, high)
    reader.on(".plot", "node.focus()")
    reader.press("0")
    box, mouse = reader.box(".plot"), reader.page.mouse
    mouse.move(box["x"] + 70, box["y"] + 99)
    mouse.down()
    mouse.move(box["x"] + 200, box["y"] + 99)
    mouse.up()
    assert -1024 < reading()[1] < -512 < reading()[2] < 0
    reader.click(".ranges button")
    assert reading()[1:] == (low, high)


def test_users_text_stays_text(reader):
    names = sorted(" ".join(text.plain(name).split()) for name in HOSTILE)
    reader.open("hostile.html")
    assert sorted(reader.texts(TITLES)) == names
    reader.click("summary", "<script>")
    reader.choose("backend", HOSTILE[0])
    reader.page.reload()
    assert HOSTILE[0] in reader.texts(".item[open] dd")
    for place in ("results", "accuracy", "trend", "run", "matrix"):
        reader.click(f"#tabs a[href^='#{place}']")
    reader.click("button.cell")
    assert reader.page.evaluate("document.scripts.length") == 4 and "owned" not in reader.page.title()

    reader.open("hostile-diff.html")
    assert sorted(reader.texts(".changes tbody th")) == names
    reader.choose("backend", HOSTILE[2])
    assert reader.texts(".changes tbody th") == [HOSTILE[2]]


def test_a_watch_opens_on_its_answer_with_the_error_by_module_and_step(reader):
    reader.open("watch.html")
    assert reader.texts("h1") == ["Earliest wrong call: torch.tanh in blocks.0 (Block), backward, step 0."]
    assert "train.py:7" in reader.texts(".item[open]")[0]
    assert reader.texts(".modules tr") == [
        "module, by step 0 1",
        "blocks.0 ! 9e5 0.5",
        "<b>blocks.1</b> 1.2 ! NaN",
    ]
    reader.search("exp")
    assert reader.texts(".modules tbody th") == ["<b>blocks.1</b>"]
