"""The zip of `make dist-windows`, in a Wine prefix that has never been used."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent
REPO = "ibm-granite/granite-3.1-1b-a400m-instruct"
CHECKPOINT = FOLDER.parents[1] / "build/checkpoints" / REPO
# Part of every Windows, but for Vulkan's loader, which comes with a GPU's driver.
SYSTEM = {"advapi32", "bcrypt", "crypt32", "kernel32", "msvcrt", "vulkan-1", "ws2_32"}
LICENCES = {
    "libcurl": "curl",
    "libexpat": "expat",
    "libjansson": "jansson",
    "libjpeg": "libjpeg-turbo",
    "libmicrohttpd": "libmicrohttpd",
    "libnettle": "nettle",
    "libpng": "libpng1.6",
    "libwebp": "libwebp",
    "libwebpdemux": "libwebp",
    "libwinpthread": "mingw-w64-common",
    "libzip": "libzip",
    "zlib": "libz-mingw-w64",
}


@pytest.fixture(scope="module")
def unpacked(executable, tmp_path_factory):
    (archive,) = executable.parents[1].glob("dist/*-windows-*.zip")
    folder = tmp_path_factory.mktemp("Program Files")
    shutil.unpack_archive(archive, folder)
    return folder / archive.stem


def test_it_holds_all_that_it_needs_and_the_licences(unpacked):
    files = [unpacked / "weir.exe", *unpacked.glob("*.dll")]
    command = ["x86_64-w64-mingw32-objdump", "-p", *files]
    tables = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    needed = {name.lower() for name in re.findall(r"DLL Name: (\S+)\.dll", tables)}
    bundled = {path.stem for path in files[1:]}
    assert needed - SYSTEM == bundled - {"libweir", "libweir-vulkan"}
    assert {"libweir", "libweir-vulkan"} < bundled
    for name in needed - SYSTEM:
        licence = unpacked / "licences" / f"{LICENCES[re.match('[a-z]+', name)[0]]}.txt"
        assert "copyright" in licence.read_text().lower()


def test_it_answers_with_a_trained_model(unpacked, linux, tmp_path):
    if not (CHECKPOINT / "model.safetensors").exists():
        linux.weir.download(REPO, CHECKPOINT, "--raw")

    def weir(*args):
        command = [
            "sh",
            FOLDER / "with_wine.sh",
            tmp_path / "prefix",
            "wine",
            unpacked / "weir.exe",
        ]
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        done = subprocess.run([*command, *args], input=b"", capture_output=True, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    model = tmp_path / "granite.weir"
    weir("convert", CHECKPOINT, model, "--experts", "4", "--trunk", "8", "--calibration", "off")
    line = ("run", model, "--cache", "384M", "--temp", "0", "-n", "24")
    answer = weir(*line, "What is the capital of France?")
    assert b"Paris" in answer
    assert answer == linux.weir(*line, "What is the capital of France?").stdout
