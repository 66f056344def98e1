"""Runs a script with a diff applied, though none of its files is changed."""

import io
import linecache
import sys
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import CodeType, FrameType
from typing import IO

from vecbench.training.watch.sites import real_path


def install(contents: Mapping[str, bytes]) -> None:
    """By the real path of each file."""
    plain_get_code, plain_open_code = SourceFileLoader.get_code, io.open_code

    def compiled(path: str) -> CodeType:
        content = contents[real_path(path)]
        linecache.cache[path] = (len(content), None, decode_source(content).splitlines(keepends=True), path)
        return compile(content, path, "exec", dont_inherit=True)

    def get_code(self: SourceFileLoader, fullname: str) -> CodeType | None:
        return compiled(self.path) if real_path(self.path) in contents else plain_get_code(self, fullname)

    def open_code(path: str) -> IO[bytes]:
        """As a worker reads the main script."""
        return io.BytesIO(contents[real_path(path)]) if real_path(path) in contents else plain_open_code(path)

    def run_in_its_place(frame: FrameType, *_: object) -> None:
        """Python reads the main script from C, so that is caught before its first line."""
        if frame.f_globals is vars(sys.modules["__main__"]):
            sys.setprofile(None)
            sys.call_tracing(exec, (compiled(frame.f_code.co_filename), frame.f_globals))
            sys.exit()

    SourceFileLoader.get_code, io.open_code = get_code, open_code  # type: ignore[method-assign, assignment]
    if real_path(sys.argv[0]) in contents:
        sys.setprofile(run_in_its_place)
