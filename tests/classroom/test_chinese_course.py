"""A Chinese course asks what the English one of its seed does, and speaks Chinese whoever grades it."""

import ast
import re

import pytest
from nbformat import v4

from bytes_in_flight.classroom import seeded
from bytes_in_flight.classroom.answers import cuda_text
from bytes_in_flight.classroom.starters import ClearCudaSolutions
from bytes_in_flight.course import editions
from maintenance import catalogues
from support import assignments
from support.course import Course


def code(cell):
    """What a cell does, whatever it says."""
    if cell.source.startswith("%%cuda"):
        return cell.source.partition("\n")[0], cuda_text.normalized(cell.source)
    tree = ast.parse(cell.source.replace('language="zh"', ""))
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert):
            node.msg = None
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("print", "display"):
            node.args = []
    return ast.dump(tree), re.findall("(?:BEGIN|END) [A-Z ]+", cell.source)


@pytest.mark.parametrize("name", assignments.NAMES)
def test_the_solutions_starters_and_tests_are_those_of_the_english_course(name, monkeypatch):
    monkeypatch.setenv("BIF_LANGUAGE", "zh")
    english, chinese = (seeded.assignment(name, assignments.SEED, language) for language in ("en", "zh"))
    for _ in ("the instructor's", "the students'"):
        for ours, theirs in zip(chinese.cells, english.cells, strict=True):
            assert ours.metadata == theirs.metadata
            assert ours.cell_type != "code" or code(ours) == code(theirs)
        for notebook in (english, chinese):
            ClearCudaSolutions().preprocess(notebook, {})
    assert 'bif.setup(language="zh")' in chinese.cells[1].source and "YOUR" not in str(chinese.cells)


@pytest.mark.parametrize("name", assignments.NAMES)
def test_a_translation_keeps_what_is_drawn_the_inline_code_and_the_rubrics_points(name):
    for entry in filter(lambda entry: entry.id, catalogues.read(editions.catalogue_path(name, "zh"))):
        for kept in (r"\{+[^{}]+\}+", r"(?m)\| \**\d+\** \|$"):
            assert sorted(re.findall(kept, entry.string)) == sorted(re.findall(kept, entry.id)), entry.string
        assert set(re.findall("`[^`]+`", entry.id)) <= set(re.findall("`[^`]+`", entry.string)), entry.string


def test_feedback_is_chinese_for_an_english_instructor_and_the_marks_are_not(tmp_path):
    course = Course(tmp_path, flags=["--language=zh"])
    course.variables["BIF_LANGUAGE"] = "en"
    assert course.notebook("source", "3_detective").cells[0].source.startswith("# 作业 3")
    course.place_small("张三", answer="def double(x):\n    return 4  # Test cell")
    assert "# 在这里写你的代码" in course.notebook("release", "small").cells[1].source
    notebook = course.notebook("submitted", "small", "张三")
    notebook.cells.append(v4.new_code_cell("def double(x):\n    return x + x"))
    course.place("张三", "small", notebook)
    assert "double 的多个不同版本（第 2、4 个单元格）" in course.nbgrader("autograde", "small")
    course.nbgrader("generate_feedback", "small")
    page = course.feedback("small", "张三").read_text()
    assert all(text in page for text in ("得分：0.0 / 2.0", "有一项隐藏测试未通过。", "需要人工评分。", "# Test cell"))
    assert course.marks("small") == {"张三": (0, "needs manual marking")}
