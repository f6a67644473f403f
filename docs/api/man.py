#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""Turn Doxygen's XML into a man page for each function, and libdca(7).

usage: man.py XML_FOLDER OUTPUT_FOLDER PKG_CONFIG_NAME VERSION
"""
from __future__ import annotations

import re
import shutil
import sys
import textwrap
from pathlib import Path
from typing import Iterable, Iterator
from xml.etree.ElementTree import Element, parse

Lines = Iterator[str]

SYNOPSIS_WIDTH = 70
BLOCKS = {"itemizedlist", "parameterlist", "programlisting", "simplesect"}
FONTS = {"bold": "B", "computeroutput": "I", "emphasis": "I", "ref": "B"}


def plain(node: Element, path: str = ".") -> str:
    """Return the text under a path, without its markup."""
    found = node.find(path)
    return "" if found is None else "".join(found.itertext()).strip()


def escape(text: str) -> str:
    return text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")


def text_line(text: str) -> str:
    """Keep roff from taking a line that starts with a dot for a request."""
    return r"\&" + text if text.startswith(".") else text


def inline(node: Element) -> str:
    """Return a paragraph's running text, leaving out the blocks in it."""
    text = escape(node.text or "")
    for child in node:
        if child.tag in FONTS:
            text += rf"\f{FONTS[child.tag]}\%{escape(plain(child))}\fR"
        elif child.tag not in BLOCKS:
            sys.exit(f"man.py: cannot format <{child.tag}>")
        text += escape(child.tail or "")
    return " ".join(text.split())


def sentences(node: Element, path: str) -> str:
    return text_line(" ".join(inline(para) for para in node.iterfind(path)))


def summary(node: Element) -> str:
    """Return a short declaration's whole description as one paragraph."""
    parts = ("briefdescription/para", "detaileddescription/para")
    return " ".join(sentences(node, part) for part in parts).strip()


def item(tag: str, text: str) -> Lines:
    yield from (".TP", rf"\fB{escape(tag)}\fR", text)


def verbatim(lines: Iterable[str]) -> Lines:
    yield from (".PP", ".EX")
    yield from (text_line(escape(line)) for line in lines)
    yield ".EE"


def code_line(line: Element) -> str:
    for space in line.iter("sp"):
        space.text = " "
    return "".join(line.itertext())


def prose(node: Element, path: str) -> Lines:
    for para in node.iterfind(path):
        if inline(para):
            yield from (".PP", text_line(inline(para)))
        for point in para.iterfind("itemizedlist/listitem"):
            yield from (r".IP \(bu 2", sentences(point, "para"))
        for listing in para.iterfind("programlisting"):
            yield from verbatim(map(code_line, listing))


def description(node: Element) -> Lines:
    yield from prose(node, "briefdescription/para")
    yield from prose(node, "detaileddescription/para")


def section(title: str, body: Iterable[str]) -> Lines:
    lines = list(body)
    if lines:
        yield f'.SH "{title}"'
        yield from lines[lines[0] == ".PP":]


def parameters(function: Element, kind: str) -> Lines:
    for entry in function.iterfind(f".//parameterlist[@kind='{kind}']/*"):
        for name in entry.iter("parametername"):
            way = name.get("direction", "").replace("inout", "in and out")
            yield from item(plain(name) + (f" ({way})" if way else ""),
                            sentences(entry, "parameterdescription/para"))


def declare(node: Element) -> str:
    """Return the C declaration of a function or a field."""
    kind = plain(node, "type").replace("(*", " (*")
    space = "" if kind.endswith("*") else " "
    tail = plain(node, "argsstring").replace(",...", ", ...")
    return f"{kind}{space}{plain(node, 'name')}{tail}"


def prototype(function: Element) -> list[str]:
    # Only the space after a comma may become a line break.
    glued = re.sub(r"(?<!,) ", "\0", declare(function) + ";")
    lines = textwrap.wrap(glued, SYNOPSIS_WIDTH, subsequent_indent=" " * 8,
                          break_long_words=False)
    return [line.replace("\0", " ") for line in lines]


def members(node: Element, kind: str) -> list[Element]:
    return node.findall(f".//memberdef[@kind='{kind}']")


def describe_type(name: str, node: Element) -> Lines:
    yield f'.SS "{node.get("kind")} {name}"'
    yield from list(description(node))[1:]
    for field in members(node, "variable"):
        yield from item(declare(field), summary(field))
    for value in node.iterfind("enumvalue"):
        yield from item(plain(value, "name"), summary(value))


def constants(header: Element) -> Lines:
    for macro in members(header, "define"):
        tag = f"{plain(macro, 'name')} {plain(macro, 'initializer')}"
        yield from item(tag.strip(), summary(macro))


def one_line(function: Element) -> str:
    """Return the phrase that follows a function's name in whatis(1)."""
    brief = re.sub(r"^Experimental\. (.*)\.$", r"\1 (experimental)",
                   plain(function, "briefdescription"))
    phrase = brief.split(". ")[0].rstrip(".")
    return phrase[0].lower() + phrase[1:]


def references(names: Iterable[str], manual: int) -> list[str]:
    return [rf"\fB\%{escape(name)}\fR({manual})" for name in names]


class Manual:
    def __init__(self, xml: Path, package: str, version: str) -> None:
        self.package = package
        self.version = version
        self.overview = parse(xml / "indexpage.xml").getroot()[0]
        self.headers = [parse(path).getroot()[0]
                        for path in sorted(xml.glob("*_8h.xml"))]
        self.types: dict[str, Element] = {}
        for path in sorted(xml.glob("struct*.xml")):
            struct = parse(path).getroot()[0]
            if members(struct, "variable"):
                self.types[plain(struct, "compoundname")] = struct
        for header in self.headers:
            for enum in members(header, "enum"):
                self.types[plain(enum, "name")] = enum

    def types_of(self, function: Element) -> list[str]:
        """Name the types that a function takes, and the types in those."""
        found: list[str] = []
        queue = [declare(function)]
        for text in queue:
            for name in re.findall(r"\bdca_\w+\b(?!\(|::)", text):
                if name in self.types and name not in found:
                    found.append(name)
                    for field in members(self.types[name], "variable"):
                        queue.append(declare(field))
                        queue.append(plain(field, "detaileddescription"))
        return found

    def top(self, name: str, manual: int, brief: str) -> Lines:
        yield (f'.TH {name} {manual} "" "libdca {self.version}" '
               '"libdca Manual"')
        yield from (".nr HY 0", ".nh", ".ad l")
        yield from section("NAME", [rf"{name} \- {escape(brief)}"])
        yield from section("LIBRARY", [
            escape(f"pkg-config --cflags --libs {self.package}")])

    def function_page(self, header: Element, function: Element) -> Lines:
        name = plain(function, "name")
        types = self.types_of(function)
        text = plain(function) + "".join(plain(self.types[t]) for t in types)
        include = f"#include <libdca/{plain(header, 'compoundname')}>"
        related = {plain(other, "name")
                   for other in members(header, "function")}
        related.update(re.findall(r"(dca_\w+)\(\)", plain(function)))

        yield from self.top(name, 3, one_line(function))
        yield from section("SYNOPSIS",
                           verbatim([include, "", *prototype(function)]))
        yield from section("DESCRIPTION", [*description(function),
                                           *parameters(function, "param")])
        yield from section("RETURN VALUE", [
            *parameters(function, "retval"),
            *prose(function, ".//simplesect[@kind='return']/para")])
        yield from section("TYPES", (
            line for kind in types
            for line in describe_type(kind, self.types[kind])))
        if any(plain(macro, "name") in text
               for macro in members(header, "define")):
            yield from section("CONSTANTS", constants(header))
        yield from section("NOTES", prose(header, "detaileddescription/para"))
        yield from section("SEE ALSO", [",\n".join(
            references(sorted(related - {name}), 3) +
            references(["libdca"], 7))])

    def header_contents(self) -> Lines:
        for header in self.headers:
            yield f'.SS "<libdca/{plain(header, "compoundname")}>"'
            yield from list(description(header))[1:]
            yield from constants(header)
            for function in members(header, "function"):
                yield from item(plain(function, "name") + "(3)",
                                sentences(function, "briefdescription/para"))

    def overview_page(self) -> Lines:
        yield from self.top(
            "libdca", 7,
            "one pool of pinned memory for many RDMA queue pairs")
        yield from section("DESCRIPTION", description(self.overview))
        for part in self.overview.iter("sect1"):
            yield from section(plain(part, "title").upper(),
                               prose(part, "para"))
        yield from section("HEADERS", self.header_contents())
        yield from section("SEE ALSO", references(["dca-info"], 1))

    def write(self, output: Path) -> None:
        pages = {output / "man7/libdca.7": self.overview_page()}
        for header in self.headers:
            for function in members(header, "function"):
                path = output / f"man3/{plain(function, 'name')}.3"
                pages[path] = self.function_page(header, function)
        for folder in {path.parent for path in pages}:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        for path, lines in pages.items():
            path.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    Manual(Path(sys.argv[1]), sys.argv[3], sys.argv[4]).write(Path(sys.argv[2]))
