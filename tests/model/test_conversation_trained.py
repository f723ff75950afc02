"""A conversation with the trained model, through a pseudo-terminal and across a restart."""

import re

from terminal import Terminal
from trained_granite import granite_container

MEMO = "Memo\r\nThe new bridge at Tarn opens in 2031.\r\nIts architect is Ilse Varga.\r\n"


def prefilled(shown):
    return int(re.search(r"prefill (\d+) tokens", shown)[1])


def test_a_document_is_questioned_over_two_days(weir, workshop, tmp_path):
    model = granite_container(weir, workshop)
    (tmp_path / "memo.txt").write_bytes(MEMO.encode("utf-16"))
    flags = (model, "--session", tmp_path / "talk.json", "--temp", 0, "-n", 40)
    with Terminal(weir, *flags) as terminal:
        terminal.expect()
        terminal.enter(f"/file {tmp_path / 'memo.txt'}")
        shown = terminal.enter("Who is the architect?")
        print(shown)
        assert "Varga" in shown
        assert prefilled(shown) > 80
        assert terminal.leave() == 0
    with Terminal(weir, *flags) as terminal:
        assert "resumed 2 messages" in terminal.expect()
        shown = terminal.enter("When does it open?")
        print(shown)
        assert "2031" in shown
        assert prefilled(shown) < 20
        assert terminal.leave() == 0
