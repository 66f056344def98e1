"""Lays an overlay over every folder, in a mount namespace of this process's own. It needs Linux 5.11.

Reads see the real files, and writes go to the sandbox. An unprivileged overlay can't lie over a folder that has a mount
below it, such as `/`. There, each subfolder gets one, and the folder itself becomes read-only.
"""

import ctypes
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vecbench.training.protection.libc import call

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 4096, 16384, 1 << 18
_LOCKED_FLAGS = 2 | 4 | 8
"""nosuid, nodev and noexec, which a remount must repeat."""
_KERNEL_FOLDERS = (Path("/proc"), Path("/sys"), Path("/dev"))
_SHARED_MEMORY = Path("/dev/shm")


def _mount(source: str | Path, target: Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    call("mount", *map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), options.encode())


def _enter_namespaces() -> None:
    """The script keeps its user and group."""
    try:
        call("unshare", _NEW_MOUNTS)
    except PermissionError:
        user, group = os.getuid(), os.getgid()
        call("unshare", _NEW_USER | _NEW_MOUNTS)
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
    _mount("none", Path("/"), flags=_RECURSIVE | _PRIVATE)


def _knows_every_user() -> bool:
    return Path("/proc/self/uid_map").read_text().split() == ["0", "0", str(2**32 - 1)]


def _mounts() -> dict[Path, str]:
    """The type of the file system at each mount point."""
    found = {}
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        point = re.sub(rb"\\([0-7]{3})", lambda escape: bytes([int(escape[1], 8)]), line.split()[4])
        found[Path(os.fsdecode(point))] = line.partition(b" - ")[2].split()[0].decode()
    return found


def _sockets() -> set[Path]:
    """A socket can't be reached through an overlay."""
    fields = (line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().splitlines())
    return {Path(os.fsdecode(own[7])) for own in fields if len(own) == 8 and own[7].startswith(b"/")}


def _targets(folder: Path, mounts: dict[Path, str], above_mounts: set[Path], needed: list[Path]) -> Iterator[Path]:
    """The topmost writable folders with no mount below them. Those that lead to `needed` are found unlisted too."""
    if folder in _KERNEL_FOLDERS or not os.access(folder, os.X_OK):
        return
    if folder not in above_mounts and folder.parent != folder:
        if mounts.get(folder) != "autofs" and not os.statvfs(folder).f_flag & os.ST_RDONLY:
            yield folder
        return
    children = {path for path in (*mounts, *above_mounts, *needed) if path.parent == folder != path}
    with suppress(OSError), os.scandir(folder) as entries:
        children |= {Path(entry.path) for entry in entries if entry.is_dir(follow_symlinks=False)}
    for child in sorted(children):
        yield from _targets(child, mounts, above_mounts, needed)


@contextmanager
def _held(path: Path) -> Iterator[Path]:
    """Another name for it, which no mount hides, and which has no comma to confuse a mount's options."""
    descriptor = os.open(path, os.O_PATH)
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _cover(target: Path, store: Path, needed: list[Path]) -> None:
    upper, is_privileged = store / "files" / target.relative_to("/"), _knows_every_user()
    upper.mkdir(parents=True, exist_ok=True)
    if is_privileged:
        os.chown(upper, target.stat().st_uid, target.stat().st_gid)
    else:
        # The kernel can't copy up another user's folder, so those on the way to ours are made beforehand.
        for path in sorted(path for path in needed if target in path.parents):
            with suppress(OSError):
                (upper / path.relative_to(target)).mkdir()
    shutil.copymode(target, upper)
    with _held(target) as lower, _held(upper) as changes, _held(Path(tempfile.mkdtemp(dir=store))) as work:
        # With `volatile`, the end of a run doesn't wait for the disk.
        options = f"lowerdir={lower},upperdir={changes},workdir={work},volatile"
        flags = os.statvfs(target).f_flag & _LOCKED_FLAGS
        _mount("overlay", target, "overlay", flags, f"{options},{'redirect_dir=on' if is_privileged else 'userxattr'}")


def _make_read_only(point: Path) -> None:
    try:
        flags = os.statvfs(point).f_flag
    except OSError:
        return  # The script can't reach it either.
    with suppress(OSError):
        _mount("none", point, flags=_REMOUNT | _BIND | _READ_ONLY | flags & _LOCKED_FLAGS)
    if not os.statvfs(point).f_flag & os.ST_RDONLY and os.path.ismount(point):
        raise OSError(f"{point} can't be made read-only")


def enter(folder: Path, working_folder: Path, passed: Path) -> None:
    """Writes go below `folder`, but for those to `passed`. Raises `OSError` unless the working folder is covered."""
    places = [working_folder, Path.home().resolve(), Path(tempfile.gettempdir()).resolve()]
    needed = list({path for place in places for path in (place, *place.parents) if path.is_dir()})
    _enter_namespaces()
    mounts, covered, own = _mounts(), set[Path](), working_folder.stat()
    if not _knows_every_user() and (own.st_uid, own.st_gid) != (os.getuid(), os.getgid()):
        raise OSError("the working folder belongs to another user or group")
    targets = list(_targets(Path("/"), mounts, {parent for point in mounts for parent in point.parents}, needed))
    with ExitStack() as holding:
        store, real_passed = (holding.enter_context(_held(path)) for path in (folder, passed))
        sockets: dict[Path, Path] = {}
        for path in _sockets():
            with suppress(OSError):
                if path.is_socket():
                    sockets[path] = holding.enter_context(_held(path))
        for target in targets:
            with suppress(OSError):
                _cover(target, store, needed)
                covered.add(target)
        with suppress(OSError):  # Its changes stay in memory, where a script expects them.
            _mount("tmpfs", memory := Path(tempfile.mkdtemp(dir=store)), "tmpfs")
            _cover(_SHARED_MEMORY, memory, needed)
            covered.add(_SHARED_MEMORY)
        _mount(real_passed, passed, flags=_BIND)
        for path, name in sockets.items():
            with suppress(OSError):
                _mount(name, path, flags=_BIND)
    if covered.isdisjoint([working_folder, *working_folder.parents]):
        raise OSError("no overlay can lie over the working folder")
    for point, kind in mounts.items():
        if point not in covered and kind != "autofs" and not any(map(point.is_relative_to, _KERNEL_FOLDERS)):
            _make_read_only(point)
