"""The examples in the pages on the core, the reference and the kit run as they are written."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["core.md", "reference.md", "conformance.md"])
def test_the_examples_run(page):
    code = "".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S))
    assert "assert " in code
    exec(compile(code, page, "exec"), {})
