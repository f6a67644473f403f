#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""Reduce the output of abidw to what libdca promises.

usage: dump.py public DUMP          the functions and their public types
       dump.py trim BASELINE DUMP   less what growable structs have gained

abidw's own filters will not do. It tells headers apart by base name, so that
src/core/pool/pool.h counts as public, and a type that it drops takes the parameters
of that type along.
"""
from __future__ import annotations

import sys
from xml.etree.ElementTree import Element, SubElement, indent, parse, tostring

PLACE = ("filepath", "line", "column")


def hide_private_structs(corpus: Element) -> None:
    """Make the handles, and the structs of libc and libibverbs, opaque."""
    for struct in corpus.findall("abi-instr/class-decl"):
        if "include/libdca/" not in struct.get("filepath", ""):
            del struct[:]
            struct.text = None
            struct.attrib.pop("size-in-bits", None)
            struct.set("is-declaration-only", "yes")


def reachable_types(corpus: Element, roots: list[Element]) -> list[Element]:
    unseen = {node.attrib["id"]: node
              for node in corpus.iterfind("abi-instr/*[@id]")}
    queue = list(roots)
    for node in queue:
        for part in node.iter():
            if part.get("type-id") in unseen:
                queue.append(unseen.pop(part.attrib["type-id"]))
    return queue[len(roots):]


def keep_public(corpus: Element) -> None:
    """Leave one sorted unit, which does not change when code moves."""
    hide_private_structs(corpus)
    functions = corpus.findall("abi-instr/function-decl[@elf-symbol-id]")
    if len(functions) != len(corpus.findall("elf-function-symbols/*")):
        sys.exit("dump.py: a function has no debug information")
    kept = reachable_types(corpus, functions) + functions

    for unit in corpus.findall("abi-instr"):
        corpus.remove(unit)
    unit = SubElement(corpus, "abi-instr", {
        "address-size": "64", "path": "libdca", "language": "LANG_C11"})
    unit.extend(sorted(kept, key=lambda node: (
        node.tag, node.get("name", ""), node.get("id", ""))))
    for node in unit.iter():
        for name in PLACE:
            node.attrib.pop(name, None)


def growable(corpus: Element) -> list[Element]:
    return [struct for struct in corpus.iter("class-decl")
            if struct.find("data-member[1]/*[@name='struct_size']") is not None]


def trim(baseline: Element, corpus: Element) -> None:
    old_sizes = {struct.attrib["name"]: int(struct.attrib["size-in-bits"])
                 for struct in growable(baseline)}
    for struct in growable(corpus):
        size = int(struct.attrib["size-in-bits"])
        size = min(size, old_sizes.get(struct.attrib["name"], size))
        struct.set("size-in-bits", str(size))
        for member in struct.findall("data-member"):
            if int(member.attrib["layout-offset-in-bits"]) >= size:
                struct.remove(member)


def main(arguments: list[str]) -> None:
    corpora = [parse(path).getroot() for path in arguments[1:]]
    if arguments[:1] == ["public"] and len(corpora) == 1:
        keep_public(*corpora)
    elif arguments[:1] == ["trim"] and len(corpora) == 2:
        trim(*corpora)
    else:
        sys.exit(__doc__)
    indent(corpora[-1])
    print(tostring(corpora[-1], encoding="unicode"))


if __name__ == "__main__":
    main(sys.argv[1:])
