"""The chat page, in headless Chromium."""

import pytest
from pictures import encoded, picture
from playwright.sync_api import expect, sync_playwright
from serving import HOLD, PATIENCE, Server

pytestmark = pytest.mark.plain
expect.set_options(timeout=PATIENCE * 1000)

MARKDOWN = """# Weirs
A **low _dam_** with `a<b`, snake_case_name and 2 * 3 * 4. See [more](https://example.org/a).

1. One
   - inner
2. Two

| Kind | Use |
| --- | --- |
| V-notch | Gauging |

> Quoted

```c
if (a < b) return "**x**";
```"""
MARKUP = (
    "<img src=x onerror=document.title=1><script>document.title=2</script> "
    "[a](javascript:alert(1)) ![b](http://127.0.0.1:1/b.png)"
)


@pytest.fixture(scope="module")
def browser(tool):
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    path = tool("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[offline])


@pytest.fixture
def visit(browser):
    """Opens a server's page. It must raise no error, and ask nothing of any other address."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", faults.append)

    def open_page(server):
        page.on("request", lambda r: r.url.startswith((server.url, "data:")) or faults.append(r))
        page.goto(server.url)
        return page

    yield open_page
    page.close()
    assert not faults


def send(page, text):
    expect(page.locator("#effort")).to_be_visible()
    page.fill("#text", text)
    with page.expect_request("**/chat/completions") as request:
        page.press("#text", "Enter")
    return request.value.post_data_json


def finished(page):
    expect(page.locator(".note").last).to_contain_text("were reused")
    return page.locator(".answer").last


def test_a_reply_is_markdown_under_a_folded_thought(visit, k3):
    page = visit(k3)
    k3.says(MARKDOWN, thought="Let me see.")
    send(page, "What is a weir?")
    answer = finished(page)
    for selector, text in {
        "h3": "Weirs",
        "strong > em": "dam",
        "p > code": "a<b",
        "a[href='https://example.org/a']": "more",
        "ol > li > ul > li": "inner",
        "td:last-child": "Gauging",
        "blockquote": "Quoted",
        "pre": 'if (a < b) return "**x**";',
    }.items():
        assert answer.locator(selector).text_content() == text
    assert "snake_case_name and 2 * 3 * 4" in answer.text_content()
    expect(page.locator(".thought")).to_be_hidden()
    page.click("summary")
    assert page.locator(".thought").inner_text() == "Let me see."
    for figure, unit in {"speed": "tok/s", "memory": "iB of", "cache": "% hits"}.items():
        expect(page.locator(f"#{figure}")).to_contain_text(unit)

    k3.says("More.", thought="")
    history = send(page, "Go on")["messages"]
    assert history[1] == {
        "role": "assistant",
        "content": MARKDOWN,
        "reasoning_content": "Let me see.",
    }
    assert finished(page).text_content() == "More."


def test_markup_stays_text(visit, k3):
    page = visit(k3)
    k3.says(MARKUP, thought=MARKUP)
    send(page, MARKUP)
    assert "<script>document.title=2</script> [a](javascript:" in finished(page).text_content()
    assert page.locator(".user").text_content() == page.locator(".thought").text_content() == MARKUP
    assert page.locator("#log img, #log script, #log a[href^=javascript]").count() == 0
    assert page.title() == "weir"


def test_stop_keeps_what_was_streamed_and_ends_the_request(visit, k3):
    page = visit(k3)
    k3.hold.touch()
    k3.script([*k3.spell("So far", "", ())[:-1], HOLD])
    send(page, "Count")
    expect(page.locator(".answer")).to_have_text("So far")
    page.click("#stop")
    expect(page.locator(".note")).to_have_text("Stopped")
    k3.wait_for(running=0)
    expect(page.locator("#send")).to_be_visible()


def test_the_prompt_has_a_progress_bar_and_comes_back_if_stopped(visit, k3):
    page = visit(k3)
    k3.hold.touch()
    k3.script([HOLD])
    send(page, "A new question")
    expect(page.locator(".note")).to_contain_text("Reading the prompt")
    assert page.locator("progress").evaluate("bar => bar.max") > 10
    page.click("#stop")
    expect(page.locator("#text")).to_have_value("A new question")
    k3.wait_for(running=0)


def test_an_image_is_sent_and_a_bad_one_is_explained(visit, k3):
    page, png = visit(k3), encoded(picture(60, 40), "PNG")
    expect(page.locator("#attach")).to_be_visible()

    def attach(data):
        page.set_input_files("#files", {"name": "a.png", "mimeType": "image/png", "buffer": data})
        expect(page.locator("#attached img")).to_have_count(1)

    attach(png[:200])
    send(page, "What is this?")
    expect(page.locator("#problem")).to_contain_text("cut short")
    page.click("#attached button")
    attach(png)
    k3.says("A picture.", thought="")
    send(page, "What is this?")
    assert finished(page).text_content() == "A picture."
    assert page.locator(".user img").evaluate("image => image.naturalWidth") == 60


def test_it_asks_for_the_key(visit, weir, k3_model):
    with Server(weir, k3_model, "--api-key", "right", "--model-id", "toy") as server:
        page = visit(server)
        page.fill("#key", "wrong")
        page.press("#key", "Enter")
        expect(page.locator("#problem")).to_contain_text("not this server's key")
        page.fill("#key", "right")
        page.press("#key", "Enter")
        expect(page.locator("#model")).to_have_text("toy")
        expect(page.locator("#unlock")).to_be_hidden()
