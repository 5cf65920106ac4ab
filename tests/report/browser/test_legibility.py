"""Every view can be read at a phone's width in both colour schemes, and reached by keyboard."""

from pathlib import Path

import pytest

MEASURE = (Path(__file__).parent / "measure.js").read_text()
VIEWS = {
    "report.html": [
        "findings?finding=torch.exp+on+cpu:+output+values",
        *("matrix", "results?q=t+torch.t", "open", "accuracy", "trend", "run", "matrix?op=torch.exp"),
    ],
    "sweep.html": ["sweeps"],
    "watch.html": ["program"],
    "diff.html": ["?open=exp/float16/8,normal/0bf16a+on+cpu"],
    "standard.html": ["?"],
}
SHOW = """async (fragment) => {
    location.hash = fragment;
    for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
}"""
WATCH_FOCUS = """() => {
    const controls = [...document.querySelectorAll("a, button, input, select, summary, [tabindex]")];
    window.unseen = new Set(controls.filter((node) => node.checkVisibility() && node.tabIndex >= 0));
    addEventListener("keyup", () => {
        const node = document.activeElement;
        const { outlineStyle, outlineWidth } = getComputedStyle(node);
        const { x, y, height } = node.getClientRects()[0];
        const isOnTop = node.contains(document.elementFromPoint(x + 5, y + height / 2));
        if (outlineStyle === "solid" && parseFloat(outlineWidth) >= 2 && isOnTop) unseen.delete(node);
    });
    return unseen.size;
}"""


@pytest.mark.parametrize("name", VIEWS)
def test_text_is_legible_on_a_phone(reader, name):
    reader.open(name, width=375)
    for scheme in ("dark", "light"):
        reader.page.emulate_media(color_scheme=scheme)
        for view in VIEWS[name]:
            reader.page.evaluate(SHOW, view)
            seen = reader.page.evaluate(MEASURE)
            assert seen["faults"] == [] and seen["measured"] > 10, (scheme, view)


@pytest.mark.parametrize("name", ["report.html", "sweep.html", "diff.html"])
def test_tab_reaches_every_control_and_shows_where_it_is(reader, name):
    reader.open(name, anew=True)
    stops = reader.page.evaluate(WATCH_FOCUS)
    reader.press(*["Tab"] * stops)
    assert stops > 10 and reader.page.evaluate("[...unseen].map((node) => node.outerHTML)") == []
