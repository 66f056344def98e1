"""The command line."""

import io
import os
import signal
import sys

from vecbench.errors import Exit


def _interrupt(*_: object) -> None:
    # Once is enough. A second signal would cut short the saving of what was measured.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # An env's name may not fit the locale.
    for number in _STOP_SIGNALS:
        if number != getattr(signal, "SIGHUP", None) or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, _interrupt)
    try:
        # Imported here, so that Ctrl-C during the imports is as quiet as at any other time.
        from vecbench.cli.app import make_app

        make_app(sys.argv[1:])(prog_name="vecbench")
    except KeyboardInterrupt:
        os.write(2, b"Interrupted.\n")
        sys.exit(Exit.INTERRUPTED)
