"""run --json-schema."""

import json

import pytest
from reciter import make_reciter
from small_tokenizer import THINK

SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer", "minimum": 7, "maximum": 7}, "ok": {"const": True}},
    "required": ["n", "ok"],
}


@pytest.fixture
def schema_file(tmp_path):
    def write(schema, encoding="utf-8"):
        (tmp_path / "schema.json").write_text(json.dumps(schema), encoding)
        return tmp_path / "schema.json"

    return write


@pytest.mark.parametrize(
    ("flags", "encoding"), [(["--think", "off"], "utf-8"), (["--raw"], "utf-16")]
)
def test_a_random_model_writes_the_one_valid_value(weir, workshop, schema_file, flags, encoding):
    path = schema_file(SCHEMA, encoding)
    done = weir("run", workshop.container("llama"), "Hi", "--json-schema", path, *flags)
    assert json.loads(done.stdout) == {"n": 7, "ok": True}


def test_a_thought_is_free_and_a_budget_ends_it(weir, workshop, tmp_path, schema_file):
    model = make_reciter(workshop, tmp_path, [THINK, *b"abcdefg"])
    done = weir("run", model, "Hi", "--json-schema", schema_file(SCHEMA), "--think-budget", 3, "-q")
    assert done.stderr.strip() == "abc"
    assert json.loads(done.stdout) == {"n": 7, "ok": True}


@pytest.mark.parametrize(("flags", "cause"), [(["-n", 3], "-n"), (["--stop", "ok"], "--stop")])
def test_json_that_is_cut_short_is_a_failure(weir, workshop, schema_file, flags, cause):
    run = "run", workshop.container("llama"), "Hi", "--raw", "--json-schema", schema_file(SCHEMA)
    done = weir(*run, *flags, "-q", status=1)
    assert done.stdout.startswith(b"{")
    assert "the JSON is cut short" in done.stderr
    assert cause in done.stderr


def test_faults_of_the_schema_are_named(weir, workshop, schema_file):
    run = ("run", workshop.container("llama"), "Hi", "-n", 0, "--json-schema")
    assert '"pattern" has a ( that is not' in weir(*run, schema_file({"pattern": "("})).stderr
    done = weir(*run, schema_file({"type": "text"}), status=2)
    assert 'schema.json: the schema: "type" must be' in done.stderr
