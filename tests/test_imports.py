import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pathlearn

SOURCE = Path(pathlearn.__file__).parent
LAYERS = [
    "errors",
    "runtime",
    "data",
    "signatures",
    "weights",
    "kernels",
    "nn",
    "serialization",
    "preprocessing",
    "features",
    "solvers",
    "predictors",
    "selection",
    "estimators",
    "io",
    "datasets",
    "storage",
    "workflow",
    "report",
    "cli",
]


def read_import_graph():
    """Map each module to those of pathlearn that it imports, lazily or inside functions too."""
    files = {
        ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): file
        for file in SOURCE.rglob("*.py")
    }
    graph = {}
    for module, file in files.items():
        names = set()
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    if submodule != "pathlearn.__version__":
                        names.add(submodule if submodule in files else node.module)
        graph[module] = names & files.keys()
    return graph


def get_layer_index(module):
    """The top-level package exports every layer but the command line."""
    return LAYERS.index("report" if module == "pathlearn" else module.split(".")[1])


def test_imports_point_down_the_layers():
    graph = read_import_graph()
    assert "pathlearn.solvers.ridge_task" in graph["pathlearn.solvers.random_layer"]
    upward_imports = [
        (module, imported)
        for module, imports in graph.items()
        for imported in imports
        if get_layer_index(imported) > get_layer_index(module)
    ]
    assert not upward_imports


def test_no_import_cycle_among_modules():
    graph = read_import_graph()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)  # A cycle raises.


def test_import_and_help_load_no_numerical_library():
    code = (
        "import sys, pathlearn, pathlearn.cli;"
        "print({'numpy', 'numba', 'torch', 'sklearn', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_public_name_loads():
    assert all(getattr(pathlearn, name) is not None for name in pathlearn.__all__)
    assert not hasattr(pathlearn, "missing")
