import re

import pytest
from playwright.sync_api import expect

import lab

PATIENCE = {"timeout": 180_000}


@pytest.mark.skipif(not lab.CHROMIUM, reason="needs Chromium on PATH")
def test_a_learner_runs_a_lesson_and_mends_its_exercise(tmp_path):
    with lab.server(tmp_path) as about, lab.browser_page() as page:
        assert about["token"] and about["hostname"] == "localhost"
        assert page.request.get(f"{about['url']}api/contents").status == 403
        page.goto(f"{about['url']}?token={about['token']}")
        expect(page.locator(".jp-Notebook:visible h1")).to_contain_text("0. Start here", **PATIENCE)

        page.goto(f"{about['url']}lab/tree/03_wider_loads.ipynb")
        expect(page.locator(".jp-Notebook:visible h1")).to_contain_text("3. Wider loads", **PATIENCE)
        lab.wait_until_idle(page)
        cells = page.locator(".jp-Notebook:visible .jp-CodeCell")
        starter, check = cells.nth(cells.count() - 2), cells.last
        for menu, item in (("Edit", "Clear Outputs of All Cells"), ("Run", "Run All Cells")):
            page.locator(".lm-MenuBar-itemLabel", has_text=re.compile(f"^{menu}$")).click()
            page.locator(".lm-Menu-itemLabel", has_text=re.compile(f"^{item}$")).click()
            if menu == "Edit":
                expect(check).not_to_contain_text("goals")
        expect(check).to_contain_text("✗ wide_relu is right, and meets 0 of 2 goals", **PATIENCE)
        expect(page.locator(".jp-Notebook:visible .jp-OutputArea img")).to_have_count(3)
        expect(page.locator('[data-mime-type="application/vnd.jupyter.stderr"]')).to_have_count(0)

        solution = page.locator(".jp-Notebook:visible details", has_text="Solution")
        expect(solution.locator("pre")).to_be_hidden()
        solution.locator("summary").click()
        starter.locator(".cm-content").fill(solution.locator("pre").inner_text())
        for _ in ("the kernel", "its check"):
            page.keyboard.press("Shift+Enter")
        expect(check).to_contain_text("✓ wide_relu is right, and meets 2 of 2 goals", **PATIENCE)
