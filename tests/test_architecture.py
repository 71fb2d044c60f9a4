import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""


def test_the_solver_imports_nothing_of_the_service():
    packages = {name.split(".")[0] for path in ROOT.glob("solver/**/*.py") for name in imported_by(path)}
    assert "numpy" in packages
    assert not packages & {"service", "fastapi", "starlette", "pydantic", "pydantic_settings", "sqlalchemy"}
