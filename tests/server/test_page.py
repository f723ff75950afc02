"""The chat page, in headless Chromium."""

import html
import json
import os
import re

import pytest
from office_files import docx, paragraph, pdf
from pictures import encoded, picture
from playwright.sync_api import expect, sync_playwright
from serving import HOLD, PATIENCE, ScriptedServer
from toy_models import spell_qwen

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
# What a hostile document might hold, and have the model repeat. LEAK is on the test's own server.
HOSTILE = """<img src=LEAK onerror=document.title=1><script>document.title=2</script>

<iframe src="LEAK"></iframe><link rel=stylesheet href=LEAK><style>*{background:url(LEAK)}</style>

[a](javascript:alert(1)) [b](data:text/html,x) [c](/status) ![secret](LEAK) ![d][e]
<a href=javascript:alert(1)>f</a> <svg onload=document.title=3> <form id=ask><input name=key>

[e]: LEAK "\\" onmouseover=alert(1)"

```"><img src=LEAK>
</code></pre><img src=LEAK>
```"""


@pytest.fixture(scope="module")
def browser(tool):
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    path = tool("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[offline])


@pytest.fixture
def visit(browser):
    """Opens a server's page in a new tab. No tab may raise an error, break the page's policy, or
    ask for anything but the page's own files and routes."""
    context, faults = browser.new_context(), []
    context.set_default_timeout(PATIENCE * 1000)

    def open_page(server, fragment=""):
        own = re.compile(f"{server.url}/(|status|page/[a-z.]+|replies/[0-9a-f]+)|(data|blob):.*")
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        page.on("request", lambda r: own.fullmatch(r.url.split("#")[0]) or faults.append(r))
        page.on("dialog", lambda d: d.accept() if d.type == "confirm" else faults.append(d))
        page.goto(f"{server.url}/{fragment}")
        return page

    yield open_page
    context.close()
    assert not faults


@pytest.fixture
def markdown(k3):
    with k3.open("/page/libraries.js") as reply:
        libraries = reply.read()
    if not all(name in libraries for name in (b"marked", b"DOMPurify", b"Prism")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the page's libraries are missing")


def sent(page, action):
    """The body of the request for a reply that the action makes."""
    expect(page.locator("#send")).to_be_enabled()
    with page.expect_request(lambda request: request.method == "POST") as request:
        action()
    return request.value.post_data_json


def send(page, text):
    page.fill("#text", text)
    return sent(page, lambda: page.press("#text", "Enter"))


def finished(page):
    expect(page.locator(".assistant .note").last).to_contain_text("were reused")
    return page.locator(".answer").last


def exchange(page, server, question, answer):
    server.says(answer, thought="")
    body = send(page, question)
    expect(finished(page)).to_have_text(answer)
    return body


def pause_in(server, before, after):
    """The next reply waits between its two parts, for as long as `server.hold` exists."""
    ids = server.spell(before + after, "", ())
    at = bytes(i % 256 for i in ids).index(before.encode()) + len(before)
    server.hold.touch()
    server.script([*ids[:at], HOLD, *ids[at:]])


def attach(page, name, data, kind="application/octet-stream"):
    page.set_input_files("#files", {"name": name, "mimeType": kind, "buffer": data})


def click(page, label):
    page.locator("#log").get_by_role("button", name=label).last.click()


def pasted(page):
    page.fill("#text", "")
    page.press("#text", "ControlOrMeta+v")
    return page.input_value("#text")


def test_a_reply_is_markdown_under_a_folded_thought(visit, k3, markdown):
    page = visit(k3)
    k3.says(MARKDOWN, thought="Let me see.")
    send(page, "What is a weir?")
    answer = finished(page)
    for selector, text in {
        "h1": "Weirs",
        "strong > em": "dam",
        "p > code": "a<b",
        "a[href='https://example.org/a'][rel~=noreferrer]": "more",
        "ol > li > ul > li": "inner",
        "td:last-child": "Gauging",
        "blockquote": "Quoted",
        "pre": 'if (a < b) return "**x**";',
        "pre .string": '"**x**"',
    }.items():
        assert answer.locator(selector).text_content().strip() == text
    assert "snake_case_name and 2 * 3 * 4" in answer.text_content()
    expect(page.locator(".thought")).to_be_hidden()
    page.click("summary")
    assert page.locator(".thought").inner_text() == "Let me see."
    for figure, unit in {"memory": "iB", "cache": "% hits"}.items():
        expect(page.locator(f"#{figure}")).to_contain_text(unit)
    page.click(".listing button")
    assert pasted(page) == 'if (a < b) return "**x**";'
    click(page, "Copy")
    assert pasted(page) == MARKDOWN

    history = exchange(page, k3, "Go on", "More.")["messages"]
    assert history[1] == {
        "role": "assistant",
        "content": MARKDOWN,
        "reasoning_content": "Let me see.",
    }


def test_without_its_libraries_a_reply_is_plain_text(visit, k3):
    page = visit(k3)
    page.route("**/libraries.js", lambda route: route.fulfill(content_type="text/javascript"))
    page.reload()
    k3.says(MARKDOWN + "<b>", thought="")
    send(page, "What is a weir?")
    assert finished(page).text_content() == MARKDOWN + "<b>"


def test_a_hostile_document_stays_text_and_loads_nothing(visit, k3, markdown):
    hostile, name = HOSTILE.replace("LEAK", f"{k3.url}/leak"), '"><img src=x onerror=alert(1)>.docx'
    page = visit(k3)
    attach(page, name, docx(paragraph(html.escape(hostile))))
    k3.says(hostile, thought=hostile)
    send(page, hostile)
    for _ in range(2):  # as it comes, and as it was stored
        answer = finished(page)
        assert "<script>document.title=2</script>" in answer.text_content()
        assert page.locator(".question").text_content() == hostile
        assert page.locator(".thought").text_content() == hostile
        assert page.locator(".user .file").text_content() == name
        tags = answer.evaluate("e => [...e.querySelectorAll('*')].map(each => each.localName)")
        assert set(tags) == {"p", "br", "a", "div", "button", "pre", "code"}
        assert page.locator("img, iframe, svg, [onmouseover]").count() == 0
        assert all(a.get_attribute("href").startswith("http") for a in answer.locator("a").all())
        assert answer.get_by_text("secret").get_attribute("title") == f"{k3.url}/leak"
        assert page.title() == "weir"
        page.reload()
    k3.says(">" * 4000, thought="")
    send(page, "Nest")
    finished(page)


def test_a_reply_goes_on_through_a_reload_and_a_closed_tab(visit, k3):
    page = visit(k3)
    pause_in(k3, "So far", ", and the rest.")
    send(page, "Count")
    expect(page.locator(".answer")).to_have_text("So far")
    page.fill("#text", "A draft")
    page.reload()
    expect(page.locator(".answer")).to_have_text("So far")
    expect(page.locator("#text")).to_have_value("A draft")
    expect(page.locator("#stop")).to_be_visible()
    second = visit(k3, "#" + page.url.split("#")[1])
    expect(second.locator(".answer")).to_have_text("So far")
    k3.hold.unlink()
    for tab in (page, second):
        expect(finished(tab)).to_have_text("So far, and the rest.")
    second.close()

    pause_in(k3, "Nobody", " is watching.")
    send(page, "Again")
    k3.wait_for(running=1)
    page.close()
    k3.hold.unlink()
    k3.wait_for(running=0)
    page = visit(k3)
    page.click("#chats a")
    expect(page.locator(".answer")).to_have_text(["So far, and the rest.", "Nobody is watching."])


def test_a_reply_that_the_server_has_lost_can_be_retried(visit, k3):
    page = visit(k3)
    pause_in(k3, "So far", "")
    send(page, "Count")
    expect(page.locator(".answer")).to_have_text("So far")
    with page.expect_request("**/replies/*") as poll:
        pass
    k3.open(poll.value.url.removeprefix(k3.url), method="DELETE").close()
    expect(page.locator(".failure")).to_contain_text("no longer has this reply")
    expect(page.locator(".answer")).to_have_text("So far")
    k3.says("Anew.", thought="")
    assert len(sent(page, lambda: click(page, "Retry"))["messages"]) == 1
    expect(finished(page)).to_have_text("Anew.")


def test_stop_keeps_what_was_written_and_ends_the_request(visit, k3):
    page = visit(k3)
    k3.hold.touch()
    k3.script([HOLD])
    send(page, "A new question")
    expect(page.locator(".assistant .note")).to_contain_text("Reading the prompt")
    assert page.locator("progress").evaluate("bar => bar.max") > 10
    page.click("#stop")
    k3.wait_for(running=0)
    pause_in(k3, "So far", "")
    assert send(page, "Count")["messages"] == [{"role": "user", "content": "Count"}]
    expect(page.locator(".answer").last).to_have_text("So far")
    page.click("#stop")
    k3.wait_for(running=0)
    page.reload()
    expect(page.locator(".assistant .note")).to_have_text(["Stopped"] * 2)
    expect(page.locator(".answer").last).to_have_text("So far")
    expect(page.locator("#send")).to_be_visible()


def test_conversations_are_kept_edited_exported_and_deleted(visit, k3):
    page = visit(k3)
    expect(page.locator("#send")).to_be_enabled()
    page.click("#instruct")
    page.fill("#system", "Be brief.")
    exchange(page, k3, "First", "One.")
    exchange(page, k3, "Second", "Two.")
    exchange(page, k3, "Third", "Three.")
    page.locator(".user").nth(1).get_by_text("Edit").click()
    expect(page.locator("#text")).to_have_value("Second")
    k3.says("Zwei.", thought="")
    asked = [message["content"] for message in send(page, "Zweitens")["messages"]]
    assert asked == ["Be brief.", "First", "One.", "Zweitens"]
    expect(finished(page)).to_have_text("Zwei.")

    page.click("#clear")
    expect(page.locator("article")).to_have_count(0)
    assert len(exchange(page, k3, "Other", "Else.")["messages"]) == 1
    page.reload()
    expect(page.locator("#chats a")).to_have_text(["Other", "First"])
    page.get_by_role("link", name="First").click()
    expect(page.locator(".answer")).to_have_text(["One.", "Zwei."])
    expect(page.locator("#system")).to_have_value("Be brief.")

    def saved(control):
        with page.expect_download() as download:
            page.click(control)
        return download.value.suggested_filename, download.value.path().read_text()

    name, text = saved("#export")
    assert name == "First.md"
    assert re.findall("^[^#\n].*", text, re.MULTILINE) == [*asked, "Zwei."]
    exported = json.loads(saved("#export-all")[1])
    assert [len(chat["messages"]) for chat in exported["conversations"]] == [2, 4]
    page.click("#delete")
    expect(page.locator("#chats a")).to_have_text(["Other"])
    pause_in(k3, "Never", "")
    expect(page.locator("article")).to_have_count(0)
    send(page, "Under way")
    k3.wait_for(running=1)
    page.click("#delete-all")
    k3.wait_for(running=0)
    page.reload()
    expect(page.locator("#send")).to_be_enabled()
    assert page.locator("#chats a, article").count() == 0


def test_attachments_reach_the_model_and_a_bad_one_can_be_taken_off(visit, k3, tool):
    tool("pdftotext")
    page, png = visit(k3), encoded(picture(60, 40), "PNG")
    attach(page, "lease.pdf", pdf("The rent is due. " * 3, "Notice takes a month."))
    attach(page, "notes.txt", ("é" * 200).encode("utf-16"))
    attach(page, "a.png", png, "image/png")
    attach(page, "broken.pdf", b"%PDF-1.4 and nothing more")
    expect(page.locator("#attached button")).to_have_count(4)
    send(page, "What is this?")
    expect(page.locator(".failure")).to_contain_text("broken.pdf")
    click(page, "Edit")
    page.click("#attached [title='Remove broken.pdf']")
    before = k3.status()["prompt_tokens"]
    body = exchange(page, k3, "What is this?", "A lease.")
    parts = body["messages"][0]["content"]
    assert [part["type"] for part in parts] == ["file", "file", "image_url", "text"]
    assert k3.status()["prompt_tokens"] - before > 400 + 70
    page.reload()
    expect(page.locator(".user .file")).to_have_text(["lease.pdf", "notes.txt"])
    assert page.locator(".user img").evaluate("image => image.naturalWidth") == 60


def test_it_asks_for_the_key_and_offers_the_models(visit, weir, k3_model, qwen_model, bert_model):
    names = [word for name in ("k3", "qwen", "small") for word in ("--model-id", name)]
    flags = qwen_model, bert_model, *names, "--api-key", "right"
    with ScriptedServer(weir, k3_model, spell_qwen, *flags) as server:
        page = visit(server)
        page.fill("#key", "wrong")
        page.press("#key", "Enter")
        expect(page.locator("#problem")).to_contain_text("not this server's key")
        page.fill("#key", "right")
        page.press("#key", "Enter")
        expect(page.locator("#model option")).to_have_text(["k3", "qwen"])
        page.select_option("#model", "qwen")
        assert exchange(page, server, "Who are you?", "The second.")["model"] == "qwen"
        page.reload()
        expect(page.locator("#model")).to_have_value("qwen")
        expect(page.locator("#unlock")).to_be_hidden()
