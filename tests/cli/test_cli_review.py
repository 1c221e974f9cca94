"""The review page, in Chromium."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!--<script>"
SCHEMA = {
    "properties": {
        "<b>mood</b>": {"enum": ["good", "bad", MARKUP]},
        "why": {"type": "string", "x-quote": True},
    },
    "required": ["<b>mood</b>", "why"],
}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("no browser is installed: apt-get install chromium")
    with sync_playwright() as playwright:
        # No name resolves, so the browser cannot reach its makers either.
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def review(run, browser):
    """Opens an output's page, which must load nothing else and raise nothing."""
    page, events = browser.new_page(), []
    page.on("request", lambda it: it.is_navigation_request() or events.append(it.url))
    page.on("pageerror", lambda it: events.append(it))
    page.on("console", lambda it: events.append(it.text))

    def open_page(name):
        status, output, _ = run("review", name)
        assert status == 0
        page.goto(Path(output.strip()).resolve().as_uri(), timeout=120_000)
        return page

    yield open_page
    page.close()
    assert events == []


def test_markup_stays_text_and_quotes_are_highlighted(run, scripted, review):
    rows = [
        {"id": MARKUP, "text": f"😀 {MARKUP} it leaks badly"},
        {"to": "it", "text": "So it leaks"},
        {"text": ""},
    ]
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("schema.json").write_text(json.dumps(SCHEMA))
    scripted.answer = lambda _: '{"<b>mood</b>": "bad", "why": "it leaks"}'
    assert run("generate --schema schema.json --input in.jsonl --output out.csv")[0] == 1

    page = review("out.csv")
    assert (page.title(), page.locator("img, b").count()) == ("Review of out.csv", 0)
    assert rows[0]["text"] in page.locator(".texts").all_inner_texts()
    assert page.locator(".texts mark").all_inner_texts() == ["it leaks", "it leaks"]
    assert page.inner_text(".constant h2") == "<b>mood</b> is always the same"
    assert page.locator(".constant span:not(.doubt)").all_inner_texts() == [
        "bad",
        "2",
        "good",
        "0",
        MARKUP,
        "0",
    ]
    page.click("#counts button:has-text('the text is empty')")
    [error] = page.locator("article").all_inner_texts()
    assert "line 3: the text is empty" in error


def test_many_rows_come_a_page_at_a_time_with_the_least_confident_first(run, review):
    with open("out.jsonl", "w") as file:
        for number in range(1, 10_001):
            fields = {"/a": {"probability": 1}, "/n": {"probability": (number * 7 % 10_000 + 1) / 10_000}}
            output = {"a": "xy"[number % 4 == 0], "n": 10**20 + number}
            stored = {
                "row": number,
                "output": output,
                "fields": fields,
                "source": f"Text {number}.",
                "run": {},
            }
            print(json.dumps(stored), file=file)
    page = review("out.jsonl")
    texts = page.locator(".texts")
    assert (texts.count(), texts.all_inner_texts()[:2]) == (50, ["Text 10000.", "Text 7143."])
    assert str(10**20 + 10_000) in page.inner_text("article")
    assert page.locator("#counts span").all_inner_texts() == ["x", "7,500", "y", "2,500"]
    page.click("#next")
    assert page.inner_text("#range") == "51 to 100 of 10,000"
    page.fill("#search", "text 777.")
    assert texts.all_inner_texts() == ["Text 777."]


@pytest.mark.parametrize(("name", "shown"), [("tools", "arguments/rush"), ("shortened", "shortened")])
def test_a_half_done_file_of_the_first_release_opens(run, review, name, shown):
    shutil.copy(Path(__file__).parent / "released" / f"{name}.out", ".")
    page = review(f"{name}.out")
    assert (page.locator("article").count(), shown in page.inner_text("#rows")) == (3, True)
