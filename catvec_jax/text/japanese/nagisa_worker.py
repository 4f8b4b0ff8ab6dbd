"""The process in which nagisa runs: a JSON list of runs a line in, their word lengths out.

It is started as a script, imports nothing of this package, and ends when its input closes.
"""

import json
import os
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever nagisa prints stays out of the replies
    sys.path += sys.argv[1:]
    import nagisa

    for request in sys.stdin:
        lengths = [list(map(len, nagisa.wakati(run))) for run in json.loads(request)]
        print(json.dumps(lengths), file=replies, flush=True)


if __name__ == "__main__":
    main()
