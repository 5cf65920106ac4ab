"""The pages of `diff` and of `diff --standard`."""


def test_a_diffs_examples_follow_its_filters_and_its_address_holds_them(reader):
    reader.open("diff.html")
    assert reader.texts("#grew tbody th") == ["torch.exp"] and "grew" in reader.texts("h1")[0]
    assert reader.texts("#regressed tbody .number") == ["2", "1"]
    for dtype in ("float32", "float16"):
        reader.choose("dtype", dtype)
        reader.click("#regressed td summary", "exp/")
        assert f"--case exp/{dtype}/" in reader.texts("#regressed .command")[0]
    shown = reader.texts("main tr")
    reader.page.reload()
    assert reader.texts("main tr") == shown and reader.texts("#regressed tbody .number") == ["1"]
    reader.page.go_back()
    assert reader.texts(".command") == [] and reader.value("dtype") == "float16"
    reader.click("#clear")
    reader.search("half exp")
    assert reader.texts(".changes summary") == ["exp/float16/8,normal/0bf16a"]
    reader.search("no such word")
    assert reader.texts("#found") == ["Nothing matches."]


def test_the_standards_rows_are_found_by_dtype_and_verdict(reader):
    reader.open("standard.html", "#?q=bfloat16")
    assert reader.texts("tbody .whole") == ["bf16", "meets"]
    reader.click("#clear")
    reader.choose("verdict", "fails")
    assert reader.texts("tbody .whole") == ["f32", "fails"]
