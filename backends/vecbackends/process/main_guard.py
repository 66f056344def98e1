"""Tells whether a script is safe for workers that import it."""

import ast
import linecache
import sys
import traceback


def is_outside_a_main_guard() -> bool:
    """Whether a worker that imports the script would come to the line that the script is on now."""
    main = sys.modules["__main__"]
    file, name = getattr(main, "__file__", None), getattr(main.__spec__, "name", "")
    own = [(frame.f_code.co_name, line) for frame, line in traceback.walk_stack(None) if frame.f_globals is vars(main)]
    lines = [line for function, line in own if function == "<module>"]
    if not (file and lines) or name.endswith("__main__"):  # Workers import neither a notebook nor a package's main.
        return False
    tree = ast.parse("".join(linecache.getlines(file)))
    conditions = [node for node in ast.walk(tree) if isinstance(node, ast.If | ast.Match)]
    return not any(
        node.lineno <= lines[-1] <= (node.end_lineno or 0) and _names_the_module(node) for node in conditions
    )


def _names_the_module(node: ast.If | ast.Match) -> bool:
    return "__name__" in ast.unparse(node.test if isinstance(node, ast.If) else node.subject)
