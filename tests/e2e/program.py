"""Runs the program under test."""

import json
import os
import subprocess
import sys

SANITIZER_STATUS = 86
UNDER_WINE = os.environ.get("WEIR", "").endswith(".exe")
MODE_BITS = 0o707 if UNDER_WINE else 0o777  # Wine gives the group what it gives the owner
SETTINGS = ("XDG_", "HF_", "HUGGING_FACE_", "TRANSFORMERS_", "WEIR_MODELS")

# A child's peak starts from its parent's, so the parent must be smaller than pytest.
MEASURE = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print("", usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Program:
    def __init__(self, path, home):
        self.path = path
        self.home = home

    def environment(self, extra=None):
        """A sanitizer's report must not pass for one of the program's own failures."""
        status = f"exitcode={SANITIZER_STATUS}"
        outer = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(SETTINGS) and not name.lower().endswith("_proxy")
        }
        ours = {"ASAN_OPTIONS": status, "UBSAN_OPTIONS": status, "HOME": str(self.home)}
        ours["HF_HUB_OFFLINE"] = "1"  # a test that has a hub of its own says so
        return outer | ours | (extra or {})

    def __call__(self, *args, stdin=b"", status=0, env=None, timeout=300):
        """Runs to the end and checks the exit status (one, or a tuple). Only stderr is decoded."""
        done = subprocess.run(
            [self.path, *args_of(args)],
            input=stdin,
            capture_output=True,
            env=self.environment(env),
            timeout=timeout,
        )
        done.stderr = done.stderr.decode(errors="replace")
        assert done.returncode in (status if isinstance(status, tuple) else [status]), done.stderr
        return done

    def measured(self, *args, env=None, **options):
        """The last word of its output is its peak memory, in bytes."""
        command = [sys.executable, "-S", "-c", MEASURE, self.path, *args_of(args)]
        return subprocess.run(command, capture_output=True, env=self.environment(env), **options)

    def download(self, *args):
        """A pull from the real hub, which only `make check-model` may reach."""
        return self("pull", *args, env={"HF_HUB_OFFLINE": ""}, timeout=None)

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def plan(self, *args):
        """Without the forecast, whose probe takes a second."""
        return self.json("plan", *args, "--no-forecast")

    def error(self, *args, status=1, **options):
        """The message of a call that must fail."""
        return self(*args, status=status, **options).stderr

    def start(self, *args, env=None, **options):
        return subprocess.Popen([self.path, *args_of(args)], env=self.environment(env), **options)


def args_of(values):
    return [value if isinstance(value, bytes) else str(value) for value in values]
