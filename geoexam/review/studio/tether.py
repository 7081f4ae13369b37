"""Runs a command until standard input closes, as it does however the parent process ends."""

import os
import signal
import subprocess
import sys
import threading

_GRACE_S = 20


def _run(command: list[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def end_with_parent() -> None:
        while os.read(0, 1024):
            pass
        child.terminate()
        threading.Event().wait(_GRACE_S)
        child.kill()

    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    threading.Thread(target=end_with_parent, daemon=True).start()
    return child.wait()


if __name__ == "__main__":
    sys.exit(_run(sys.argv[1:]))
