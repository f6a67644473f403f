#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""Run the programs of a release on another libdca.

usage: run.py BUILD LIBRARY CORRECTED [PROGRAM...]

BUILD is the release's build folder, LIBRARY the shared library to load, and
CORRECTED the list of the tests that must now fail.
"""
from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree.ElementTree import parse

TIME_LIMIT_S = 900
NO_SUCH_PROGRAM = 3
SKIP = ":skip"
# Most of the programs spend their time asleep.
PROGRAMS_PER_CPU = 3


@dataclass
class Program:
    name: str
    command: list[str]
    environment: dict[str, str]
    uses_check: bool


@dataclass
class Result:
    """One run of a test, named PROGRAM:TEST:INDEX, or of a whole program."""

    name: str
    failure: str | None

    def is_listed_as(self, entry: str) -> bool:
        return entry in (self.name, self.name.rpartition(":")[0])


def read_programs(build: Path) -> list[Program]:
    return [
        Program(test["name"], test["cmd"], test["env"],
                "libdca:check" in test["suite"])
        for test in json.loads((build / "meson-info/intro-tests.json").read_text())
    ]


def read_corrected(path: Path) -> list[str]:
    """Give the tests as they are listed, with any SKIP."""
    entries = []
    for line in path.read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        if not re.fullmatch(r"[\w/]+:\w+(:\d+|:skip)? +\S.*", line):
            sys.exit(f"{path}: not a test and a reason: {line}")
        entries.append(line.split()[0])
    return entries


def executables(build: Path) -> list[str]:
    targets = json.loads((build / "meson-info/intro-targets.json").read_text())
    return [t["filename"][0] for t in targets if t["type"] == "executable"]


def check_loading(executable: str, library: Path) -> Result:
    """See that the loader picks LIBRARY, and finds every symbol there."""
    report = subprocess.run(
        ["ldd", "-r", executable], text=True, check=False,
        env=os.environ | {"LD_LIBRARY_PATH": str(library.parent)},
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    # One example is the program before its port, and has no use for libdca.
    loads = ((f"{library.name} => {library} " in report or library.name not in report)
             and not re.search("undefined symbol|not found", report))
    return Result(f"loading {Path(executable).name}", None if loads else report)


def read_check_log(program: Program, log: Path) -> list[Result]:
    results = []
    for test in parse(log).iterfind(".//{*}test"):
        fields = {child.tag.partition("}")[2]: child.text for child in test}
        results.append(Result(
            f"{program.name}:{fields['id']}:{fields['iteration']}",
            None if test.get("result") == "success" else
            f"{fields['description']}, {fields['fn']}: {fields['message']}"))
    return results


def run(program: Program, library: Path, corrected: list[str]) -> list[Result]:
    skipped = [entry for entry in corrected
               if entry.startswith(f"{program.name}:") and entry.endswith(SKIP)]
    with TemporaryDirectory() as folder:
        log = Path(folder, "check.xml")
        # Check's other settings could leave tests out.
        inherited = {name: value for name, value in os.environ.items()
                     if not name.startswith("CK_")}
        process = subprocess.run(
            program.command, text=True, check=False, timeout=TIME_LIMIT_S,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            env=inherited | program.environment | {
                "LD_LIBRARY_PATH": str(library.parent),
                "CK_TIMEOUT_MULTIPLIER": "10",
                "CK_XML_LOG_FILE_NAME": str(log),
                "DCA_TEST_SKIP": " ".join(skipped),
            })
        ending = f"exit status {process.returncode}\n{process.stdout}"
        if not program.uses_check:
            return [Result(program.name, ending if process.returncode else None)]
        finished = process.returncode in (0, 1) and log.exists()
        results = read_check_log(program, log) if finished else []
        return results or [Result(program.name, f"ran no test: {ending}")]


def judge(results: list[Result], corrected: list[str]) -> list[str]:
    """Give a line for each thing that is wrong."""
    faults = [
        f"{result.name} failed: {result.failure}" for result in results
        if result.failure and not any(map(result.is_listed_as, corrected))
    ]
    for entry in corrected:
        listed = [result for result in results if result.is_listed_as(entry)]
        if not listed:
            faults.append(f"{entry} is listed as corrected, but does not exist")
        elif not any(result.failure for result in listed):
            faults.append(f"{entry} is listed as corrected, but passes")
    return faults


def main(arguments: list[str]) -> int:
    if len(arguments) < 3:
        sys.exit(__doc__)
    build, library, corrected_path = map(Path, arguments[:3])
    chosen = set(arguments[3:])
    programs = read_programs(build)
    corrected = read_corrected(corrected_path)
    if unknown := chosen - {program.name for program in programs}:
        print(f"this release has no {' or '.join(sorted(unknown))}")
        return NO_SUCH_PROGRAM
    if chosen:
        programs = [program for program in programs if program.name in chosen]
        corrected = [name for name in corrected if name.split(":")[0] in chosen]

    results = [check_loading(path, library) for path in executables(build)]
    with ThreadPoolExecutor(PROGRAMS_PER_CPU * (os.cpu_count() or 1)) as threads:
        for some in threads.map(lambda one: run(one, library, corrected), programs):
            results += some

    faults = judge(results, [entry.removesuffix(SKIP) for entry in corrected])
    passed = sum(not result.failure for result in results)
    for fault in faults:
        print(fault)
    print(f"{passed} passed, {len(faults)} failed; listed as corrected: {len(corrected)}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
