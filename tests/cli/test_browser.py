"""The lessons and the editor's extension, in one JupyterLab."""

import re
from types import SimpleNamespace

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from playwright.sync_api import expect

from support import lab

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not lab.CHROMIUM, reason="needs Chromium on PATH"),
    pytest.mark.xdist_group("lab"),
]

PATIENCE = {"timeout": 180_000}
CELLS = ".jp-Notebook:visible .jp-CodeCell"
KERNEL = """
%%cuda twice --op copy
#define OPEN {
__global__ void twice(const float4* x,
                      float4* out, int64_t n) {  // A thread's share {
  /* isn't ( much */
  for (int i = threadIdx.x; i < n; ++i)
    if (i != '{')
      out[i] = x[i];
  if (n > 1'000) {
    printf(
      "}"
    );
  } else {
    return;
  }
}"""


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with lab.server(folder) as about, lab.browser_page() as page:
        page.set_default_timeout(PATIENCE["timeout"])
        page.on("dialog", lambda dialog: dialog.accept())  # Leave a notebook that is not saved.
        yield SimpleNamespace(folder=folder, about=about, page=page)


def opened(jupyter, name, cells, app="lab/tree", windowing="none"):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(new_notebook(cells=cells, metadata=kernel), jupyter.folder / "lessons" / f"{name}.ipynb")
    lab.configure(jupyter.folder, windowing=windowing)
    jupyter.page.goto(f"{jupyter.about['url']}{app}/{name}.ipynb?reset&token={jupyter.about['token']}")
    expect(jupyter.page.locator(f"{CELLS} .cm-content").first).to_have_attribute("data-language", "python", **PATIENCE)
    return jupyter.page


def text_of(cell):
    return "\n".join(cell.locator(".cm-line").all_text_contents())


def numbers_of(cell):
    return cell.locator(".cm-lineNumbers .cm-gutterElement:visible")


def colour_of(cell, text):
    token = cell.locator(".cm-line span", has_text=re.compile(f"^{re.escape(text)}$")).first
    return token.evaluate("token => getComputedStyle(token).color")


def test_a_learner_runs_a_lesson_and_mends_its_exercise(jupyter):
    page, about = jupyter.page, jupyter.about
    lab.configure(jupyter.folder)
    page.context.clear_cookies()
    assert about["token"] and about["hostname"] == "localhost"
    assert page.request.get(f"{about['url']}api/contents").status == 403
    page.goto(f"{about['url']}?token={about['token']}")
    expect(page.locator(".jp-Notebook:visible h1")).to_contain_text("0. Start here", **PATIENCE)

    page.goto(f"{about['url']}lab/tree/03_wider_loads.ipynb")
    expect(page.locator(".jp-Notebook:visible h1")).to_contain_text("3. Vectorized loads", **PATIENCE)
    lab.wait_until_idle(page)
    cells = page.locator(CELLS)
    starter = cells.filter(has_text="%%cuda wide_relu")
    check = cells.filter(has_text="check_answer(wide_relu)")
    lab.choose(page, "Edit", "Clear Outputs of All Cells")
    expect(check).not_to_contain_text("goals")
    lab.choose(page, "Run", "Run All Cells")
    expect(check).to_contain_text("✗ wide_relu is right, and meets 0 of 2 goals", **PATIENCE)
    figures = page.locator(".jp-Notebook:visible .jp-OutputArea img")
    expect(figures).to_have_count(4)
    expect(figures.nth(1)).to_have_attribute("alt", re.compile(r"^add_f32 uses 100% of each sector.* sectors\.$"))
    expect(page.locator('[data-mime-type="application/vnd.jupyter.stderr"]')).to_have_count(0)

    hint, solution = (
        page.locator(".jp-Notebook:visible details", has_text=word).first for word in ("Hint", "Solution")
    )
    hint.locator("summary").dblclick()
    hint.locator("p").dblclick()
    expect(hint.locator("p")).to_be_visible()
    hint.locator("summary").press("Enter")
    expect(hint.locator("p")).to_be_hidden()
    expect(solution.locator("pre")).to_be_hidden()
    solution.locator("summary").click()
    answer = solution.locator("pre").inner_text()

    starter.locator(".cm-content").fill("\n" + answer.replace("relu(v.y)", "relu(v.q)"))
    page.keyboard.press("Shift+Enter")
    expect(starter.locator(".jp-OutputArea")).to_contain_text(re.compile(r"line 9\b", re.I), **PATIENCE)
    beside = numbers_of(starter).get_by_text("9", exact=True).bounding_box()
    assert starter.locator(".cm-line", has_text="v.q").bounding_box()["y"] == pytest.approx(beside["y"], abs=2)

    starter.locator(".cm-content").fill(answer)
    for _ in ("the kernel", "its check"):
        page.keyboard.press("Shift+Enter")
    expect(check).to_contain_text("✓ wide_relu is right, and meets 2 of 2 goals", **PATIENCE)

    lab.choose(page, "Kernel", "Restart Kernel…")
    page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(page.locator("#jp-main-statusbar")).not_to_contain_text("| Idle", **PATIENCE)
    lab.wait_until_idle(page)
    for cell in (starter, check):
        cell.locator(".cm-content").press("Control+Enter")
        expect(cell).to_contain_text("Run the notebook's first code cell", **PATIENCE)
    expect(starter.locator(".cm-content")).to_have_attribute("data-language", "cuda")


def test_a_learner_moves_the_sliders(jupyter):
    page = jupyter.page
    lab.configure(jupyter.folder)
    page.goto(f"{jupyter.about['url']}lab/tree/04_why_f32x4.ipynb?reset&token={jupyter.about['token']}")
    cell = page.locator(CELLS, has_text="bif.sliders()")
    expect(cell.locator(".jp-OutputArea-output")).to_contain_text("on the RTX 2080 Ti", **PATIENCE)
    lab.wait_until_idle(page)
    for needed in (page.locator(CELLS).first, cell):
        needed.locator(".cm-content").press("Control+Enter")
    lab.wait_until_idle(page)
    expect(cell.locator("h3")).to_contain_text("RTX 2080 Ti, f32 moves", **PATIENCE)
    for slider, key, said in [
        ("Floats per thread", "ArrowUp", "RTX 2080 Ti, f32x2 ties"),
        ("Card", "ArrowRight", "RTX 4090, f32x2 ties"),
        ("Threads per block", "Home", "f32x2 runs at"),
    ]:
        cell.get_by_role("slider", name=slider).press(key)
        expect(cell.locator("h3")).to_contain_text(said)


def test_a_cell_is_edited_as_cuda_while_it_starts_with_the_magic(jupyter):
    prose = [new_markdown_cell(f"Paragraph {number}") for number in range(80)]
    cells = [new_code_cell("def f(): return int('%%cuda')  # Python"), new_code_cell(), *prose, new_code_cell(KERNEL)]
    page = opened(jupyter, "typing", cells, windowing="full")
    python, typed, far = (page.locator(f'{CELLS}[data-windowed-list-index="{index}"]') for index in (0, 1, 82))

    typed.locator(".cm-content").click()
    page.keyboard.type(re.sub(r"\n +", "\n", KERNEL))
    assert text_of(typed) == KERNEL
    expect(numbers_of(typed)).to_have_text([str(number) for number in range(1, 18)])
    for ours, pythons in (("__global__", "def"), ("float4", "int"), ("// A thread's share {", "# Python")):
        assert colour_of(typed, ours) == colour_of(python, pythons)
    page.keyboard.press("Control+a")
    for last_line in ("// }", "}"):
        page.keyboard.press("Control+/")
        expect(typed.locator(".cm-line").last).to_have_text(last_line)

    python.locator(".cm-content").press("Control+/")
    expect(python.locator(".cm-line")).to_contain_text("# def f()")
    expect(numbers_of(python)).to_have_count(0)

    page.keyboard.press("Escape")
    for cell, away, distance in ((far, typed, 9000), (typed, far, -9000)):
        page.mouse.move(700, 400)
        page.mouse.wheel(0, distance)
        expect(away).not_to_be_in_viewport(**PATIENCE)
        expect(cell.locator(".cm-content")).to_have_attribute("data-language", "cuda", **PATIENCE)
        expect(numbers_of(cell)).to_have_count(17)

    typed.locator(".cm-line").nth(1).click()
    page.keyboard.press("Home")
    page.wait_for_timeout(600)  # JupyterLab undoes edits that are less than 500 ms apart as one.
    page.keyboard.press("Delete")
    expect(typed.locator(".cm-content")).to_have_attribute("data-language", "python")
    expect(numbers_of(typed)).to_have_count(0)
    page.keyboard.press("Control+z")
    expect(typed.locator(".cm-content")).to_have_attribute("data-language", "cuda")


def test_every_file_of_the_editor_is_fetched_under_its_hash(jupyter):
    urls = set()
    jupyter.page.on("request", lambda request: urls.add(request.url))
    page = opened(jupyter, "fetched", [new_code_cell("1"), new_code_cell(KERNEL)])
    expect(numbers_of(page.locator(CELLS).last)).to_have_count(17)
    fetched = [url.rpartition("/")[2].partition("?v=") for url in urls if "/bytes-in-flight/static/" in url]
    assert {name for name, _, _ in fetched} == {path.name for path in lab.ROOT.glob("editor/static/*.js")}
    assert {len(version) for _, _, version in fetched} == {12}


def test_notebook_7_has_the_editor_and_a_chinese_notebook_is_advised_in_chinese(jupyter):
    cells = [new_markdown_cell("# 标题"), new_code_cell('bif.setup(language="zh")'), new_code_cell(KERNEL)]
    page = opened(jupyter, "chinese", cells, app="notebooks")
    cell = page.locator(CELLS).last
    expect(numbers_of(cell)).to_have_count(17)
    expect(page.locator(".jp-Notebook-ExecutionIndicator")).to_have_attribute("data-status", "idle", **PATIENCE)
    expect(page.locator(".jp-NotebookKernelLogo img")).to_be_visible(**PATIENCE)
    cell.locator(".cm-content").press("Control+Enter")
    expect(cell).to_contain_text("请先运行笔记本的第一个代码单元格", **PATIENCE)
