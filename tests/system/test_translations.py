"""The Chinese catalogues follow the English text. `make catalogues` shows what is left to translate."""

import ast
import pickle
import re
import string

import pytest

from bytes_in_flight.system import language
from bytes_in_flight.system.errors import unknown
from maintenance import catalogues

MESSAGES = catalogues.messages()


def entries(part):
    return [entry for entry in catalogues.read(catalogues.CHINESE / f"{part}.po") if entry.id]


def fields(template):
    try:
        return {field[1:] for field in string.Formatter().parse(template) if field[1] is not None}
    except ValueError:  # Not a template: it is only ever looked up.
        return None


@pytest.mark.parametrize("part", MESSAGES)
def test_every_message_has_a_current_translation_with_the_same_fields(part):
    assert {entry.id for entry in entries(part) if entry.string and not entry.fuzzy} == set(MESSAGES[part])
    assert [entry.id for entry in entries(part) if fields(entry.id) != fields(entry.string)] == []


def test_every_call_supplies_the_fields_of_its_literal_templates():
    """Many messages need a GPU or a broken machine, so no other test shows them."""
    lacking = {}
    for path in catalogues.PACKAGE.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            if not isinstance(call, ast.Call) or getattr(call.func, "id", "") not in ("tr", "Message"):
                continue
            first, supplied = call.args[0], {keyword.arg for keyword in call.keywords}
            for choice in [first.body, first.orelse] if isinstance(first, ast.IfExp) else [first]:
                if isinstance(choice, ast.Constant) and None not in supplied:  # None stands for **values.
                    lacking[f"{path}:{choice.lineno}", choice.value] = {f[0] for f in fields(choice.value)} - supplied
    assert lacking and {place: names for place, names in lacking.items() if names} == {}


def test_no_catalogue_is_left_over_and_no_two_disagree():
    assert {path.stem for path in catalogues.CHINESE.glob("*.po")} == set(MESSAGES)
    pairs = {(entry.id, entry.string) for part in MESSAGES for entry in entries(part)}
    assert pairs - set(dict(sorted(pairs)).items()) == set()


def test_a_changed_sentence_keeps_its_translation_as_a_draft_that_does_not_count(tmp_path):
    path = tmp_path / "part.po"
    assert catalogues.update(path, ["The load is coalesced."]) == 1
    path.write_text(re.sub(r'(coalesced."\nmsgstr )""', r'\1"这次加载是合并的。"', path.read_text()))
    assert catalogues.update(path, ["The load is coalesced."]) == 0
    assert catalogues.update(path, ["The load is not coalesced."]) == 1
    assert "这次加载是合并的。" in path.read_text()


@pytest.mark.parametrize("name", ["zh", "ZH", "zh-CN", "zh_CN.UTF-8", " zh-Hans "])
def test_an_error_speaks_chinese_and_leaves_the_users_text_alone(name, monkeypatch):
    monkeypatch.setenv("BIF_LANGUAGE", name)
    assert str(unknown("op", "{relu}", ["add", "relu"])).endswith("'{relu}'。是不是想写 relu？可选：add、relu。")


def test_sentences_are_spaced_as_each_language_does():
    assert language.sentences("One.", "", "Two.") == "One. Two."
    assert language.sentences("一。", "二。") == "一。二。"


def test_a_message_is_worded_when_it_is_shown_and_not_when_it_is_made(monkeypatch):
    made = language.Sentences(language.Message("Did you mean {name}?", name=language.Listed("add", "relu")), "")
    assert f"{made}" == "Did you mean add, relu?"
    monkeypatch.setenv("BIF_LANGUAGE", "zh")
    assert f"{made}" == "是不是想写 add、relu？"
    assert pickle.loads(pickle.dumps(made)) == made
