"""What MkDocs needs beyond its settings: the files outside docs/, and docstrings written in C++."""

import os
import pkgutil
import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

DOCS = Path(__file__).resolve().parent
TOP = DOCS.parent
PAGES = {TOP / "README.md": "index.md", TOP / "CHANGELOG.md": "changelog.md"}
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=[)#])")


def on_files(files: Files, config: Any) -> None:
    """Add the README, the changelog and a page for each source file that a page links to."""
    sources = set()

    def relinked(origin: Path, uri: str) -> str:
        def on_the_site(link: re.Match[str]) -> str:
            target = (origin.parent / link[0]).resolve()
            if not target.is_file():
                return link[0]
            if target.is_relative_to(DOCS) or target in PAGES:
                page = DOCS / PAGES.get(target, target)
            else:
                sources.add(target.relative_to(TOP))
                page = DOCS / f"source/{target.relative_to(TOP)}.md"
            return Path(os.path.relpath(page, (DOCS / uri).parent)).as_posix()

        return LINK.sub(on_the_site, origin.read_text("utf-8"))

    for file in files.documentation_pages():
        file.content_string = relinked(DOCS / file.src_uri, file.src_uri)
    for origin, uri in PAGES.items():
        files.append(File.generated(config, uri, content=relinked(origin, uri)))
    for source in sources:
        name, text = source.as_posix(), (TOP / source).read_text("utf-8")
        listing = f"# {name}\n\n````{source.suffix[1:]}\n{text}````\n"
        files.append(File.generated(config, f"source/{name}.md", content=listing))


class CompiledDocstrings(griffe.Extension):
    """Gives the stubs of compiled classes the docstrings that their members have at run time."""

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        for name, alias in cls.inherited_members.items():
            stub = alias.final_target
            if stub.path.startswith("rmcore._core.") and not stub.has_docstring:
                compiled = getattr(pkgutil.resolve_name(cls.path), name, None)
                if text := compiled and compiled.__doc__:
                    stub.docstring = griffe.Docstring(text, parent=stub, parser="google")
