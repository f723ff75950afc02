"""`weir batch`: files of requests, folders of documents, resuming, and tables."""

import base64
import csv
import json
import os
import random
import signal
import subprocess

import jsonschema
import pytest
from office_files import docx, paragraph, pdf
from serving import CHAT, COMPLETIONS, EMBEDDINGS, MESSAGES, RESPONSES, eventually

QUICK = ("--threads", 1, "--ctx", 2048, "--think", "off")
START = "Every request starts with these words, which are computed once. "


def item(name, words="Hi", url=CHAT, **fields):
    turns = [{"role": "user", "content": words}]
    body = {"prompt": words} if url == COMPLETIONS else {"messages": turns, "input": turns}
    body |= {"max_tokens": 4, "max_output_tokens": 4, "seed": 1}
    return {"custom_id": name, "method": "POST", "url": url, "body": body | fields}


def lines_of(requests):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in requests)


def read_lines(path):
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def by_id(path):
    lines = read_lines(path)
    found = {line["custom_id"]: line for line in lines}
    assert len(found) == len(lines)
    return found


def gist(body):
    """A reply without its ids and times."""
    if "choices" in body:
        return body["choices"]
    return [item["content"] for item in body["output"]] if "output" in body else body["content"]


def replies(path):
    return {name: gist(line["response"]["body"]) for name, line in by_id(path).items()}


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.jsonl"


@pytest.fixture
def batch(weir, k3_model, tmp_path, out):
    """batch(content, *flags) gives the run's figures. With `anew`, it does not resume."""

    def call(content, *flags, model=k3_model, anew=False, to=out, **options):
        content = lines_of(content) if isinstance(content, list) else content
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        if anew:
            to.unlink(missing_ok=True)
        done = weir("batch", model, tmp_path / "in", to, "--json", *QUICK, *flags, **options)
        return done.stderr if done.returncode else json.loads(done.stdout)

    return call


def test_each_route_answers_as_the_server_does(batch, real, out):
    urls = (CHAT, COMPLETIONS, RESPONSES, MESSAGES)
    off = {"reasoning_effort": "none", "reasoning": {"effort": "none"}}
    requests = [item(url, url=url, **off) for url in urls]
    batch([each | {"body": each["body"] | {"stream": True}} for each in requests])
    assert replies(out) == {r["url"]: gist(real.ask(r["url"], r["body"])) for r in requests}
    for line in read_lines(out):
        assert (line["response"]["status_code"], line["error"]) == (200, None)


@pytest.mark.parametrize("model", ["k3_model", "qwen_model"])
@pytest.mark.parametrize("budget", ["ample", "tight"])
def test_no_token_depends_on_how_many_run_at_once(weir, batch, out, request, budget, model):
    model, rng = request.getfixturevalue(model), random.Random(1)
    texts = [START + "".join(rng.choices("abc ", k=rng.randrange(150))) for _ in range(12)]
    requests = [
        item(i, text, max_tokens=rng.randrange(1, 12), temperature=i % 2, logprobs=True)
        for i, text in enumerate(texts + texts[:2])
    ]
    assert batch(requests, "--parallel", 1, model=model)["most_at_once"] == 1
    alone = replies(out)
    floor = weir.plan(model, *QUICK[:4])["floor_bytes"]
    flags = ("--budget", floor + (1 << 20)) if budget == "tight" else ()
    at_once = batch(requests, *flags, model=model, anew=True)["most_at_once"]
    assert replies(out) == alone
    assert at_once == len(requests) or budget == "tight"


@pytest.mark.plain
def test_hundreds_share_each_read_and_their_start(batch):
    requests = [item(i, f"{START}{i:03}", url=COMPLETIONS, max_tokens=12) for i in range(200)]
    flags = ("--cache", 1, "--no-learn")
    together = batch(requests, *flags)
    alone = batch(requests[:10], *flags, "--parallel", 1, anew=True)
    assert together["most_at_once"] == 200
    assert together["read_bytes"] * 20 < alone["read_bytes"] * 200 / 10
    assert together["reused_tokens"] > 100 * len(START)


@pytest.mark.parametrize("model", ["bert_model", "qwen_model"])
def test_vectors_are_those_of_the_command(weir, batch, out, request, model):
    model, texts = request.getfixturevalue(model), ["hello", "world", "é"]
    inputs = {"one": texts[0], "two": texts[1:], "bad": 7}
    lines = [{"custom_id": k, "url": EMBEDDINGS, "body": {"input": v}} for k, v in inputs.items()]
    figures = batch([*lines, item("chat")], "--kv-cache", 16, model=model)
    found = by_id(out)
    got = [row for name in ("one", "two") for row in found[name]["response"]["body"]["data"]]
    assert [row["embedding"] for row in got] == weir.json("embed", model, *texts)["embeddings"]
    assert "input" in found["bad"]["error"]["message"]
    assert figures["answered"] == 3 - ("only embeds" in str(found["chat"]["error"]))


@pytest.mark.plain
def test_the_budget_holds(weir, k3_model, tmp_path, out):
    (tmp_path / "in").write_text(lines_of(item(i, f"{i}", url=COMPLETIONS) for i in range(300)))
    budget = weir.plan(k3_model, *QUICK[:4])["floor_bytes"] + (24 << 20)
    done = weir.measured(
        "batch", k3_model, tmp_path / "in", out, *QUICK, "--budget", budget, "--json"
    )
    figures, peak = done.stdout.decode().splitlines()
    assert json.loads(figures)["answered"] == 300
    assert 1 < json.loads(figures)["most_at_once"] < 256
    assert int(peak) <= budget


@pytest.mark.plain
def test_a_huge_text_is_refused_unread(weir, k3_model, tmp_path, out):
    folder = tmp_path / "papers"
    folder.mkdir()
    (folder / "huge.txt").write_bytes(b"word " * (8 << 20))
    (folder / "small.txt").write_text("Hi")
    schema = tmp_path / "schema"
    schema.write_text('{"const": 1}')
    budget = weir.plan(k3_model, *QUICK[:4])["floor_bytes"] + (24 << 20)
    flags = ("--prompt", "Read it.", "--json-schema", schema, "--budget", budget, "--json")
    done = weir.measured("batch", k3_model, folder, out, *QUICK, *flags)
    assert "larger than 16 MiB" in by_id(out)["huge.txt"]["error"]["message"]
    assert int(done.stdout.decode().splitlines()[1]) <= budget


def test_a_bad_item_gets_its_own_error_and_stops_nothing(batch, out):
    bad = {
        "is not served": item("url", url="/v1/audio"),
        "must be POST": item("method") | {"method": "GET"},
        "must be a JSON object": item("body") | {"body": "Hi"},
        "temperature": item("field", temperature="warm"),
        "maximum context": item("long", "a" * 3000),
        "is that of line 1": item("first"),
        "with a custom_id": {"body": {}},
    }
    content = lines_of([item("first"), *bad.values()]).encode()
    content += b'{"custom_id": "cut", "body":\n{"custom_id": "\xe9"}\n[1]\nwords\n'
    content += lines_of([item("last")]).encode()
    causes = [*bad, "cut short", "UTF-8", "with a custom_id", "not JSON"]
    assert batch(content)["answered"] == 2
    failed = [line for line in read_lines(out) if line["error"]]
    failed.sort(key=lambda line: line["error"]["line"])
    assert [line["custom_id"] for line in failed[:6]] == [
        "url",
        "method",
        "body",
        "field",
        "long",
        None,
    ]
    for number, (cause, line) in enumerate(zip(causes, failed, strict=True), 2):
        assert cause in line["error"]["message"]
        assert (line["error"]["line"], line["response"]) == (number, None)

    before = out.read_bytes()
    assert batch(content)["resumed"] == 2
    assert out.read_bytes() == before
    assert batch([item("first"), item("field"), item("last")])["answered"] == 1
    assert set(replies(out)) == {"first", "field", "last"}


REQUESTS = [item("é", "Café\u2028 水"), item(2, "Two\r\nlines")]
CLEAN = lines_of(REQUESTS)
SAVED = {
    "Windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "gaps": "\n" + CLEAN.replace("\n", " \n\n").rstrip(),
    "joined files": b"".join(lines_of([each]).encode("utf-8-sig") for each in REQUESTS),
    "an array": json.dumps(REQUESTS, indent=2),
    "jq": "\n".join(json.dumps(each, indent=2, sort_keys=True) for each in REQUESTS),
}


def test_a_file_as_people_save_it_gives_the_same_answers(batch, out):
    batch(CLEAN)
    expected = replies(out)
    for how, content in SAVED.items():
        assert batch(content)["resumed"] == 2, how
        batch(content, anew=True)
        assert replies(out) == expected, how


def test_a_bad_request_of_many_lines_is_one_error(batch, out):
    requests = [item("first"), item("bad"), item("last")]
    apart = [json.dumps(each, indent=2) for each in requests]
    unclosed = "\n".join([apart[0], apart[1].removesuffix("}"), apart[2]])
    for content in json.dumps(requests, indent=2), f"[{', '.join(apart)}]", unclosed:
        figures = batch(content.replace('"bad",', '"bad"'), anew=True)
        assert (figures["items"], figures["answered"]) == (3, 2)
        assert set(by_id(out)) == {"first", None, "last"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_it_resumes_with_each_item_answered_once(weir, k3_model, batch, out, tmp_path, number):
    """One item's parser waits, so the batch is surely under way."""
    hold, awake = tmp_path / "hold", tmp_path / "awake"
    scripts = dict.fromkeys(["systemd-inhibit", "caffeinate"], f"touch {awake}; cat")
    scripts["pdftotext"] = f"while [ -e {hold} ]; do sleep 0.05; done; echo Text"
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    file = {"type": "file", "file": {"file_data": base64.b64encode(pdf("a")).decode()}}
    requests = [item(i, [file] if i == 3 else f"Item {i}") for i in range(8)]
    batch(requests, env=env)
    expected = replies(out)

    out.unlink()
    hold.touch()
    line = ("batch", k3_model, tmp_path / "in", out, *QUICK)
    with weir.start(*line, env=env, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: out.exists() and len(read_lines(out)) == 7 and awake.exists())
            assert "another weir" in weir.error(*line)
        finally:
            process.send_signal(number)
            status = process.wait()
            hold.unlink()
    assert status == (130 if number == signal.SIGINT else -number)
    kept = out.read_bytes()
    out.write_bytes(kept + b'{"id":"batch_req_1_0","custom_id":3,"resp\0\0')
    figures = batch(requests, env=env)
    assert (figures["resumed"], figures["answered"]) == (7, 1)
    assert out.read_bytes().startswith(kept)
    assert replies(out) == expected


def test_no_file_of_the_users_is_overwritten(batch, out, tmp_path):
    batch([item("a")])
    answered = out.read_bytes()
    assert "another request" in batch([item("a", "Else")], status=1)
    assert "another request" in batch([item("a", url=MESSAGES)], status=1)
    assert batch([{"custom_id": "a", "body": item("a")["body"]}])["resumed"] == 1
    assert out.read_bytes() == answered
    for name, text in {"notes": "Notes", "rows.csv": "a,b\n", "in": lines_of(REQUESTS)}.items():
        (tmp_path / name).write_text(text)
        assert "name a new file" in batch(REQUESTS, to=tmp_path / name, status=1)
        assert (tmp_path / name).read_text() == text
    (tmp_path / "rows.csv.jsonl").touch()  # as a run that fails to load leaves it
    assert "name a new file" in batch(REQUESTS, to=tmp_path / "rows.csv", status=1)
    assert (tmp_path / "rows.csv").read_text() == "a,b\n"
    assert "--prompt" in batch("A letter.\n", status=1)
    assert "every item failed" in batch([item("a", url="/")], anew=True, status=1)


@pytest.fixture
def ask_folder(weir, k3_model, tmp_path, tool):
    """The schema and the table lie among the documents."""
    tool("pdftotext")
    folder = tmp_path / "papers"
    files = {"a.pdf": pdf("One"), "=b.txt": b"Two", "sub/c.docx": docx(paragraph("Three"))}
    (folder / "sub").mkdir(parents=True)
    for name, content in (files | {"scan.pdf": pdf(None), "~$c.docx": b"lock"}).items():
        (folder / name).write_bytes(content)

    def call(schema, *flags, **options):
        (folder / "schema.json").write_text(json.dumps(schema), "utf-16")
        asking = ("--prompt", "Read it.", "--json-schema", folder / "schema.json", "--json")
        line = ("batch", k3_model, folder, folder / "rows.CSV", *asking, *QUICK, *flags)
        done = weir(*line, **options)
        return done.stderr if done.returncode else json.loads(done.stdout)

    call.folder = folder
    return call


def object_of(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)} | {
        "additionalProperties": False
    }


def test_a_folder_gives_a_row_for_each_document(ask_folder):
    folder, schema = ask_folder.folder, object_of(paid={"type": "boolean"}, kind={"enum": [1, 2]})
    figures = ask_folder(schema)
    assert (figures["items"], figures["answered"]) == (4, 3)
    assert figures["reused_tokens"] > len(json.dumps(schema))
    header, *rows = read_table(folder / "rows.CSV")
    assert header == ["file", "paid", "kind", "error"]
    assert [row[0] for row in rows] == ["'=b.txt", "a.pdf", "scan.pdf", "sub/c.docx"]
    assert "ocrmypdf" in rows[2][3]
    answer = by_id(folder / "rows.CSV.jsonl")["a.pdf"]["answer"]
    jsonschema.validate(answer, schema)
    assert rows[1][1:] == [json.dumps(answer["paid"]), str(answer["kind"]), ""]

    (folder / "scan.pdf").write_bytes(pdf("With text now"))
    (folder / "a.pdf").write_bytes(pdf("Corrected"))
    (folder / "new.txt").write_text("New")
    figures = ask_folder(schema)
    assert (figures["resumed"], figures["answered"]) == (2, 3)
    assert [row[3] for row in read_table(folder / "rows.CSV")[1:]] == [""] * 5
    assert len(by_id(folder / "rows.CSV.jsonl")) == 5
    assert "another prompt or schema" in ask_folder(object_of(paid={"type": "null"}), status=1)


def test_an_answer_that_is_cut_short_is_an_error(ask_folder):
    assert "raise -n" in ask_folder(object_of(long_name={"type": "string"}), "-n", 3, status=1)
    assert "schema.json" in ask_folder({"type": "nothing"}, status=2)


def test_text_in_a_table_never_becomes_a_formula(ask_folder):
    cells = {
        "=1+1": "'=1+1",
        "+44 20": "'+44 20",
        "-2": "'-2",
        " \t@SUM(A1)": "' \t@SUM(A1)",
        "\r\uff1dA1": "'\uff1dA1",
        "a;=A1": "a;'=A1",
        "a\n=A1\r\n\n +1\r@b": "a\n'=A1\n\n' +1'@b",
        'Café "x",\ny = 1': 'Café "x",\ny = 1',
    }
    values = {f"k{i}": text for i, text in enumerate(cells)}
    values |= {"=key": -19.9, "error": None, "list": ["=a", 1]}
    ask_folder(object_of(**{key: {"const": value} for key, value in values.items()}))
    header, _, row, *_ = read_table(ask_folder.folder / "rows.CSV")
    assert header[-4:] == ["'=key", "answer.error", "list", "error"]
    assert row == ["a.pdf", *cells.values(), "-19.9", "", '["=a", 1]', ""]


def test_requests_give_a_table_too(batch, tmp_path):
    schema = {"const": "x"}
    shapes = {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}
    shapes |= {"text": {"format": {"type": "json_schema", "schema": schema}}}
    shapes |= {"output_config": {"format": {"type": "json_schema", "schema": schema}}}
    room = {"max_tokens": 99, "max_output_tokens": 99}
    urls = [CHAT, COMPLETIONS, RESPONSES, MESSAGES]
    batch([item(url, url=url, **shapes, **room) for url in urls], to=tmp_path / "rows.csv")
    header, *rows = read_table(tmp_path / "rows.csv")
    assert header == ["custom_id", "answer", "error"]
    assert [(name, json.loads(text), error) for name, text, error in rows] == [
        (url, "x", "") for url in urls
    ]
