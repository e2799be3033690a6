import pytest
from hypothesis import given
from hypothesis import strategies as st

from bytes_in_flight.system import files

ROW = "out_f32: [1.0, 2.0], time:0.39ms\n"
CHINESE = ["为什么？", "// 加\n", "int x；\n", f"{ROW}耗时", f"显卡 {ROW}"]
WESTERN = ["out_f32: time:398.2µs\n", "time: 12.3 µs", f"{ROW * 200}398µs\n{ROW * 50}", f"// Größe prüfen\n{ROW}"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.mark.parametrize(
    ("texts", "encoding"),
    [(CHINESE, "gb18030"), (WESTERN, "cp1252")]
    + [([*CHINESE[1:], *WESTERN, "", ROW, f"\x1b[31m{ROW}\x1b[0m", f"✓ │──│ {ROW}"], name) for name in UNICODE],
)
def test_short_texts_as_learners_save_them(texts, encoding):
    assert [files.decode(text.replace("\n", "\r\n").encode(encoding)) for text in texts] == texts


@pytest.mark.parametrize("text", ["// n ÷ 4 × 2\n", "| The worst errors | −50%, +192% | −76%, +82% | −73%, +94% |\n"])
def test_valid_utf8_is_never_taken_for_a_code_page(text):
    assert files.decode(text.encode()) == text


@given(st.binary(max_size=40))
def test_any_bytes_give_text(data):
    assert "\r" not in files.decode(data)
