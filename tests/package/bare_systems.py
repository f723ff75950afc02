"""`make check-dist`: what `make dist` has built, on systems that have no compiler. It needs root.

SUITES names the Debian releases to try, and MODEL a trained container.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from office_files import docx, paragraph
from pictures import picture
from program import Program
from serving import CHAT, Server
from shell import ROOT, output
from terminal import Terminal
from towers import PLACEHOLDER, write_tower_checkpoint

DIST = ROOT / os.environ["DIST"]
SUITES = os.environ["SUITES"].split()
QUESTION = "What is the capital of France?"
OWN_SUITE = output("sh", "-c", ". /etc/os-release && echo $VERSION_CODENAME").strip()

# The mounts are private to the new namespace, and end with it.
ENTER = """#!/bin/sh
exec unshare --mount sh -ec 'mount -t proc proc {root}/proc
    for each in /dev {shared}; do mkdir -p {root}$each; mount --rbind $each {root}$each; done
    exec chroot {root} "$@"' sh env -i PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin \\
    HOME=/root TERM=xterm {program} "$@"
"""


def only(pattern):
    (path,) = DIST.glob(pattern)
    return path


@pytest.fixture(scope="session")
def granite():
    path = (ROOT / os.environ["MODEL"]).resolve()
    assert (path / "manifest.json").exists(), f"{path} is no container; run make demo, or set MODEL"
    return path


def make_busybox(root):
    """No C library at all, and certificates where Fedora has them."""
    output(
        "sh",
        "scripts/unpack_packages.sh",
        output("dpkg", "--print-architecture").strip(),
        root,
        "busybox-static",
        cwd=ROOT,
    )
    output("chroot", root, "/bin/busybox", "--install", "-s", "/bin")
    for folder in ("etc/pki/tls/certs", "proc", "root", "tmp", "usr/local"):
        (root / folder).mkdir(parents=True)
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/pki/tls/certs/ca-bundle.crt")
    (root / "etc/nsswitch.conf").write_text("hosts: resolve [!UNAVAIL=continue]\n")


def make_debian(root, suite):
    output("debootstrap", "--variant=minbase", suite, root)
    # It trusts whom this machine does.
    output("cp", "-L", "--parents", "/etc/ssl/certs/ca-certificates.crt", root)


@pytest.fixture(scope="module", params=["busybox", *SUITES, "deb"])
def installed(request, tmp_path_factory, granite):
    """The program on that system. "deb" is the package, and the rest have the archive."""
    folder = tmp_path_factory.mktemp(request.param)
    root = folder / "root"
    if request.param == "busybox":
        make_busybox(root)
    else:
        make_debian(root, OWN_SUITE if request.param == "deb" else request.param)
    for name in ("hosts", "resolv.conf"):
        shutil.copy(Path("/etc", name), root / "etc")

    def entering(program):
        path = folder / f"enter-{program}"
        shared = f"{tmp_path_factory.getbasetemp()}/data {granite} {DIST}"
        path.write_text(ENTER.format(root=root, shared=shared, program=program))
        path.chmod(0o755)
        return Program(path, folder)

    (tmp_path_factory.getbasetemp() / "data").mkdir(exist_ok=True)
    sh = entering("sh")
    if request.param == "deb":
        certificates = "/usr/local/share/ca-certificates"
        if Path(certificates).exists():
            output("cp", "-RL", "--parents", certificates, root)
        apt = "DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends"
        sh("-c", f"{apt} ca-certificates {only('*.deb')}", timeout=None)
    else:
        sh("-c", f"tar -xzf {only('*-linux-*.tar.gz')} -C /usr/local --strip-components 1")
    sh("-c", "for each in cc gcc clang as ld; do command -v $each && exit 1; done; exit 0")
    yield entering("weir")
    shutil.rmtree(root)


@pytest.fixture
def data(installed, tmp_path_factory):
    """A folder that the systems see too."""
    return tmp_path_factory.getbasetemp() / "data"


def test_the_checksums_cover_every_file():
    checked = output("sha256sum", "--check", "SHA256SUMS", cwd=DIST).splitlines()
    assert set(checked) == {f"{path.name}: OK" for path in DIST.iterdir()} - {"SHA256SUMS: OK"}


def test_lintian_accepts_the_deb():
    subprocess.run(["lintian", "--fail-on", "error,warning", only("*.deb")], check=True)


def test_granite_answers(installed, granite):
    reply = installed("run", granite, QUESTION, "--temp", 0, "-n", 16, "-q").stdout.decode()
    print(f"\n{installed.home.name}: {reply}")
    assert "Paris" in reply


def test_the_doctor_finds_nothing(installed):
    installed("doctor")


def test_chat_edits_a_line_of_utf8(installed, granite):
    with Terminal(installed, granite, "--temp", 0, "-n", 16, patience=300) as terminal:
        terminal.expect()
        terminal.press(f"é{QUESTION}\x01\x04\r")  # Ctrl-A and Ctrl-D remove the first character
        terminal.expect(b"Paris")


def test_the_server_answers(installed, granite):
    with Server(installed, granite) as server:
        body = {"messages": [{"role": "user", "content": QUESTION}], "temperature": 0}
        reply = server.ask(CHAT, body | {"max_tokens": 16})
        assert "Paris" in reply["choices"][0]["message"]["content"]


def test_a_pull_finds_the_hub_and_trusts_it(installed):
    done = installed("pull", "HuggingFaceTB/SmolLM2-135M-Instruct", "--trunk", 8, timeout=None)
    assert "Paris" in done.stderr


def test_images_give_the_logits_of_the_usual_build(installed, weir, data):
    model = data / "tower"
    if not model.exists():
        write_tower_checkpoint(model)
    flags = []
    for suffix in ("jpg", "png", "webp"):
        picture(60, 40).save(data / f"a.{suffix}")
        flags += "--image", data / f"a.{suffix}"
    ids = f"1 {PLACEHOLDER} {PLACEHOLDER} {PLACEHOLDER} 2".encode()
    for program, name in ((installed, "got"), (weir, "want")):
        program("eval", model, "--ids", "-", "--logits", data / name, *flags, stdin=ids)
    assert (data / "got").read_bytes() == (data / "want").read_bytes()


def test_a_word_file_is_read(installed, data):
    (data / "a.docx").write_bytes(docx(paragraph("The river rose.")))
    assert b"The river rose." in installed("extract", data / "a.docx").stdout
