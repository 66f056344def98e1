from pathlib import Path


def read_text(path: Path) -> str:
    """A kernel file's content, or nothing where this kernel lacks or hides it."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""
