"""Drives `weir chat` through a pseudo-terminal."""

import fcntl
import os
import pty
import select
import struct
import termios
import time

PROMPT = b"\x1b[?2004h> "


class Terminal:
    def __init__(self, weir, *args, env=None, patience=60, command="chat"):
        self.ours, theirs = pty.openpty()
        self.unread, self.patience = b"", patience
        self.deadline = time.monotonic() + 10 * patience  # for a reply that never ends
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 200, 0, 0))
        self.process = weir.start(
            command,
            *args,
            env={"TERM": "xterm", "NO_COLOR": ""} | (env or {}),
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)

    def read(self):
        assert time.monotonic() < self.deadline, self.unread[-500:]
        assert select.select([self.ours], [], [], self.patience)[0], self.unread[-500:]
        try:
            return os.read(self.ours, 1 << 16)
        except OSError:  # how Linux says that the other side has closed
            return b""

    def expect(self, text=PROMPT):
        """All that is shown before `text`."""
        while text not in self.unread:
            piece = self.read()
            assert piece, self.unread[-500:]
            self.unread += piece
        before, _, self.unread = self.unread.partition(text)
        return before.decode(errors="replace")

    def await_raw_mode(self):
        """Wine's console takes the terminal over only when it is first read."""
        while termios.tcgetattr(self.ours)[0] & termios.ICRNL:
            assert time.monotonic() < self.deadline
            time.sleep(0.01)

    def press(self, keys):
        os.write(self.ours, keys.encode())

    def enter(self, line):
        self.press(line + "\r")
        return self.expect()

    def leave(self, key="\x04"):
        self.press(key)
        while self.read():
            pass
        return self.process.wait()
