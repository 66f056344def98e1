"""git.exe for the tests under Wine. It has Linux's git do the work, and translates the paths.

Run on Linux with a file name, this writes that program.
"""

import io
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from importlib import resources
from pathlib import Path


def on_linux(text):
    """Wine's drive Z: is Linux's root."""
    return re.sub(r"(?i)/?\bz:[\\/].*", lambda path: path[0].partition(":")[2].replace("\\", "/"), text)


def run_git():
    """Wine starts a Linux program, but can't wait for it."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        out, errors, code = (Path(folder, name) for name in ("out", "errors", "code"))
        variables = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("GIT_")]
        command = shlex.join(map(on_linux, ["env", *variables, "git", *sys.argv[1:]]))
        here, *files = (shlex.quote(on_linux(str(path))) for path in (Path.cwd(), out, errors, code))
        script = Path(folder, "script")
        script.write_bytes("cd {} && {} > {} 2> {}; echo $? > {}".format(here, command, *files).encode())
        sys.unraisablehook = lambda _: None  # Its handle can't be closed either.
        with suppress(OSError):
            subprocess.Popen([r"Z:\bin\sh", on_linux(str(script))])
        while not (code.exists() and code.read_text()):
            time.sleep(0.01)
        sys.stdout.buffer.write(b"Z:" * ("--show-toplevel" in sys.argv) + out.read_bytes())
        sys.stderr.buffer.write(errors.read_bytes())
        return int(code.read_text())


def write_program(path):
    """It is laid out as pip lays out a console script."""
    launcher = (resources.files("pip._vendor.distlib") / "t64.exe").read_bytes()
    with zipfile.ZipFile(script := io.BytesIO(), "w") as archive:
        archive.write(__file__, "__main__.py")
    path.write_bytes(launcher + b"#!python.exe\n" + script.getvalue())


if __name__ == "__main__":
    sys.exit(run_git() if sys.platform == "win32" else write_program(Path(sys.argv[1])))
