"""Lists the public API from the pages that `cargo doc` wrote, and compares it with the record.

A released item may not go or change, so a difference fails. After adding to the API, run this
with --update and commit the result.
"""

import difflib
import html
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = ROOT / "target/doc/tir"
RECORD = ROOT / "tests/public-api.txt"
FOREIGN = {"tir::f16", "tir::bf16"}
DECLARATION = re.compile(
    r'<pre class="rust item-decl">(.*?)</pre>|<h[34] class="code-header">(.*?)</h[34]>', re.DOTALL
)
# What follows these is implemented for every type, or listed with the type.
OTHERS = re.compile(r'id="(blanket-implementations|deref-methods[^"]*|implementors)"')
# A limit may be raised.
VALUE = re.compile(r"^(pub const \w+: \w+) = .*")
AUTOMATIC = re.compile(r"\b(Freeze|Unpin|UnsafeUnpin|UnwindSafe|RefUnwindSafe|Structural\w+) for")


def declarations(page: Path) -> list[str]:
    """The item on a page, its public methods, and the traits that it implements."""
    text = OTHERS.split(page.read_text())[0]
    found = []
    for item, member in DECLARATION.findall(text):
        markup = re.sub(r"<summary.*?</summary>", "", item or member)
        line = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup.replace("<div", " <"))).split())
        if item or (line.startswith(("pub ", "impl")) and not AUTOMATIC.search(line)):
            found.append(VALUE.sub(r"\1", line.removesuffix(" ⓘ")))
    return list(dict.fromkeys(found))


def listing() -> list[str]:
    """One line for each declaration, after the path of its item."""
    lines = []
    for page in sorted(PAGES.rglob("*.*.html")):
        path = "::".join(["tir", *page.relative_to(PAGES).parts[:-1], page.name.split(".")[1]])
        own = declarations(page)[: 1 if path in FOREIGN else None]
        lines += [f"{path}: {line}\n" for line in own]
    return lines


def main() -> int:
    """Run the command line."""
    if sys.argv[1:] == ["--update"]:
        RECORD.write_text("".join(listing()))
    recorded = RECORD.read_text().splitlines(keepends=True)
    difference = [*difflib.unified_diff(recorded, listing(), "recorded", "built", n=0)]
    sys.stdout.writelines(difference)
    return 1 if difference else 0


if __name__ == "__main__":
    sys.exit(main())
