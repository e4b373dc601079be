"""Run the Python examples of a page. As a script, it redraws the pictures of the manual."""

import contextlib
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def examples(page):
    """Each block of Python, and the block of its output if one follows."""
    pattern = r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL)


if __name__ == "__main__":
    with contextlib.chdir(DOCS / "images"):
        for page in PAGES:
            scope = {}
            for code, _ in examples(page):
                exec(code, scope)
        for other in Path().iterdir():
            if other.suffix != ".png":
                other.unlink()
