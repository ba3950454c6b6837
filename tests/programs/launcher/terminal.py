"""Usage: terminal.py [TEXT_TO_TYPE TEXT_TO_AWAIT]...

Drives an interactive bash on a pseudo-terminal. Fails if some text does not appear.
"""

import os
import pty
import select
import signal
import sys

shell, terminal = pty.fork()
if shell == 0:
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)
    variables = {**os.environ, "PS1": "prompt> ", "LC_ALL": "C", "HISTFILE": ""}
    os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"], variables)

unread = b""
for typed, awaited in zip(["", *sys.argv[1::2]], ["prompt> ", *sys.argv[2::2]], strict=True):
    os.write(terminal, typed.encode())
    while awaited.encode() not in unread:
        if not select.select([terminal], [], [], 20)[0]:
            sys.exit(f"after {typed!r}, expected {awaited!r} but saw {unread!r}")
        unread += os.read(terminal, 4096)
    unread = unread.partition(awaited.encode())[2]
os.close(terminal)
os.waitpid(shell, 0)
