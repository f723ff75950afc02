"""Thirty made-up invoices, as text, PDF and DOCX, through the trained model."""

import csv
import json
import random
import subprocess

import jsonschema
import pytest
from office_files import docx, paragraphs, pdf, table
from serving import eventually
from trained_granite import granite_container

PROMPT = "Extract the invoice number, the supplier and the total due from this invoice."
FIELDS = {"invoice_number": "string", "supplier": "string", "total": "number"}
SCHEMA = {
    "type": "object",
    "properties": {name: {"type": kind} for name, kind in FIELDS.items()},
    "required": list(FIELDS),
    "additionalProperties": False,
}
SUPPLIERS = ["Tarn Timber Ltd", "Müller Pumpen GmbH", "Café Lumière", "Leith Rope Works"]
GOODS = ["Sluice gate", "Pump service", "Oak boards", "Rope, 50 m", "Survey", "Delivery"]


def write_invoices(folder, *, clean):
    """Gives each file's right answer. Unless `clean`, files are as Windows and mail leave them."""
    rng, truth = random.Random(1), {}
    folder.mkdir()
    for i in range(30):
        number, supplier = f"INV-{rng.randrange(10000, 99999)}", rng.choice(SUPPLIERS)
        cents = {good: rng.randrange(500, 90000) for good in rng.sample(GOODS, 3)}
        total = sum(cents.values()) / 100
        rows = [("Item", "Amount"), *((good, f"{n / 100:.2f}") for good, n in cents.items())]
        head = f"{supplier}\nInvoice number: {number}\nDate: 2025-03-{i + 1:02}\nTo: Mill Trust\n"
        foot = f"Total due: {total:.2f} EUR\n"
        text = head + "".join(f"{good:20}{amount:>10}\n" for good, amount in rows) + foot
        encoding = "utf-8-sig" if i % 2 else "utf-16"
        kind, content = [
            ("txt", text.encode() if clean else text.replace("\n", "\r\n").encode(encoding)),
            ("pdf", (b"" if clean else b"\r\n") + pdf(text)),
            ("docx", docx(paragraphs(head) + table(*rows) + paragraphs(foot + "\n" * (not clean)))),
        ][i % 3]
        (folder / f"{i:02}.{kind}").write_bytes(content)
        truth[f"{i:02}.{kind}"] = dict(zip(FIELDS, (number, supplier, total), strict=True))
    for litter in [] if clean else ["Thumbs.db", "~$02.docx", "._01.pdf"]:
        (folder / litter).write_bytes(b"\0litter")
    return truth


def count_lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


@pytest.fixture(scope="module")
def model(weir, workshop):
    return granite_container(weir, workshop)


def test_thirty_invoices_give_thirty_rows_also_when_killed(weir, model, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    asking = ("--prompt", PROMPT, "--json-schema", tmp_path / "schema.json")
    truth = write_invoices(tmp_path / "clean", clean=True)
    print(weir("batch", model, tmp_path / "clean", tmp_path / "clean.csv", *asking).stderr)
    with (tmp_path / "clean.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row.pop("file"), row.pop("error")) for row in rows] == [(name, "") for name in truth]
    n_right = 0
    for row, right in zip(rows, truth.values(), strict=True):
        row["total"] = json.loads(row["total"])
        jsonschema.validate(row, SCHEMA)
        n_right += sum(row[field] == right[field] for field in FIELDS)
    print(f"{n_right} of {len(truth) * len(FIELDS)} fields are right")
    assert n_right >= 60

    write_invoices(tmp_path / "saved", clean=False)
    line = ("batch", model, tmp_path / "saved", tmp_path / "saved.csv", *asking)
    answers = tmp_path / "saved.csv.jsonl"
    with weir.start(*line, "--parallel", 8, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: count_lines(answers) >= 10)
        process.kill()
    n_kept = count_lines(answers)
    print(f"killed after {n_kept}")
    assert n_kept < 30
    assert weir.json(*line)["answered"] == 30 - n_kept
    assert count_lines(answers) == 30
    assert (tmp_path / "saved.csv").read_bytes() == (tmp_path / "clean.csv").read_bytes()
