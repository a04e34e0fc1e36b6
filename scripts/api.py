"""Compares the public API of both languages with its listing in docs/api.txt.

Run it after `cargo doc`, with the package installed. `--write` records additions. An entry that
has gone or changed would break programs, so it is an error either way.
"""

from __future__ import annotations

import argparse
import dataclasses
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from bs4 import BeautifulSoup, Tag

import keyfold
import keyfold.spark

ROOT = Path(__file__).parents[1]
LISTING = ROOT / "docs" / "api.txt"
RUSTDOC = ROOT / "target" / "doc" / "keyfold"
# Of the automatic traits, these are the ones that programs lean on.
AUTOMATIC = re.compile(r"> (Send|Sync) for|impl (Send|Sync) for")


def one_line(tag: Tag) -> str:
    for clause in tag.select(".where, .code-attribute"):
        clause.insert_before(" ")
        clause.insert_after(" ")
    text = " ".join(tag.get_text().replace("ⓘ", "").split())
    return re.sub(r"(?<=\() |,? (?=\))|,$", "", text)


def rust_members(page: BeautifulSoup) -> Iterator[str]:
    for unwanted in page.select("#blanket-implementations-list, #implementors-list, .docblock"):
        unwanted.extract()
    for declaration in page.select(".item-decl")[:1]:
        yield one_line(declaration).split(" {")[0]
    for header in page.select("#synthetic-implementations-list h3.code-header"):
        yield from filter(AUTOMATIC.search, [one_line(header)])
    for header in page.select("#trait-implementations-list h3.code-header, .impl[id*=-for-] h3"):
        is_automatic = header.find_parent(id="synthetic-implementations-list")
        if not is_automatic and "StructuralPartialEq" not in header.text:
            yield one_line(header)
    for header in page.select("#implementations-list h4, .variant h3, .structfield code"):
        yield one_line(header)
    for field in page.select(".sub-variant-field .section-header"):
        yield f"{field['id'].split('.')[1]} has {one_line(field.code)}"
    for header in page.select("#trait-implementations-list .associatedtype h4"):
        implementation = header.find_parent(class_="implementors-toggle").h3
        yield f"{one_line(implementation)} has {one_line(header)}"
    for header in page.select(".methods h4.code-header"):
        is_required = header.parent["id"].startswith("tymethod")
        yield f"{'required ' if is_required else ''}{one_line(header)}"


def rust_entries() -> Iterator[str]:
    def read(path: Path) -> BeautifulSoup:
        return BeautifulSoup(path.read_text(), "html.parser")

    for link in read(RUSTDOC / "all.html").select(".all-items a"):
        yield from (
            f"rust {link.text}: {member}" for member in rust_members(read(RUSTDOC / link["href"]))
        )
    for export in read(RUSTDOC / "prelude" / "index.html").select(".reexports code"):
        yield f"rust prelude: {one_line(export)}"


def python_entries(name: str, item: object) -> Iterator[str]:
    """A parameter is an entry of its own, so that adding one is an addition."""
    if inspect.ismodule(item):
        for member in item.__all__:
            yield from python_entries(f"{name}.{member}", getattr(item, member))
    elif inspect.isclass(item):
        bases = (base.__name__ for base in item.__mro__[1:-1])
        yield from (f"python {name}: is a {base}" for base in bases if not base.startswith("_"))
        if dataclasses.is_dataclass(item) and item is keyfold.Report:
            yield from (f"python {name}.{field.name}" for field in dataclasses.fields(item))
        for member, value in vars(item).items():
            is_constructor = member == "__init__" and item is keyfold.Aggregator
            if is_constructor or member.startswith("__arrow") or not member.startswith("_"):
                yield from python_entries(f"{name}.{member}", value)
    elif inspect.isfunction(item):
        yield f"python {name}()"
        for place, parameter in enumerate(inspect.signature(item).parameters.values()):
            position = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else place
            if parameter.name != "self":
                yield f"python {name}({position}: {parameter.replace(annotation=parameter.empty)})"
    elif isinstance(item, property):
        yield f"python {name}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Check the public API against its listing.")
    parser.add_argument("--write", action="store_true")
    writes = parser.parse_args().write
    modules = (keyfold, keyfold.spark)
    found = {*rust_entries(), *(e for m in modules for e in python_entries(m.__name__, m))}
    listed = set(LISTING.read_text().splitlines())
    # A parameter may gain a default.
    without_defaults = {re.sub(r"^(python .*: \w+)=.*\)$", r"\1)", entry) for entry in found}
    if gone := listed - found - without_defaults:
        sys.exit("\n".join(["These have gone or changed:", *sorted(gone)]))
    if writes:
        LISTING.write_text("".join(f"{entry}\n" for entry in sorted(found)))
    elif new := found - listed:
        sys.exit("\n".join(["These are new; record them with --write:", *sorted(new)]))


if __name__ == "__main__":
    main()
