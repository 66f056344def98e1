"""Which of this project's own modules the two sides of the gate share."""

from fnmatch import fnmatchcase

import grimp

from vecbench.commands.gate.sides import _HARNESS


def is_shared(module):
    return any(fnmatchcase(module, pattern) for pattern in _HARNESS)


def test_the_harness_imports_nothing_that_the_base_supplies():
    # An older commit may lack the module or a name in it, and then no case at all can be compared.
    graph = grimp.build_graph("vecbench", "vecbackends", exclude_type_checking_imports=True, cache_dir=None)
    imports = [
        (module, imported)
        for module in filter(is_shared, graph.modules)
        for imported in graph.find_modules_directly_imported_by(module)
    ]
    assert any(imported.startswith("vecbackends") for _, imported in imports)
    assert [(module, imported) for module, imported in imports if not is_shared(imported)] == []
