#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""Print an abidw dump without what growable structs have gained at the tail.

usage: trim.py BASELINE DUMP

abidiff then needs no suppression, which could hide other changes to them.
"""
from __future__ import annotations

import sys
from xml.etree.ElementTree import Element, parse, tostring


def growable(corpus: Element) -> list[Element]:
    return [struct for struct in corpus.iter("class-decl")
            if struct.find("data-member[1]/*[@name='struct_size']") is not None]


def trim(baseline: Element, dump: Element) -> None:
    old_sizes = {struct.attrib["name"]: int(struct.attrib["size-in-bits"])
                 for struct in growable(baseline)}
    for struct in growable(dump):
        size = int(struct.attrib["size-in-bits"])
        size = min(size, old_sizes.get(struct.attrib["name"], size))
        struct.set("size-in-bits", str(size))
        for member in struct.findall("data-member"):
            if int(member.attrib["layout-offset-in-bits"]) >= size:
                struct.remove(member)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    old, new = (parse(path).getroot() for path in sys.argv[1:])
    trim(old, new)
    print(tostring(new, encoding="unicode"))
