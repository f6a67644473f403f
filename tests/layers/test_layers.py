#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""Show on a tiny tree that each rule of scripts/layers can fail, and alone."""
from __future__ import annotations

import json
import subprocess
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

LAYERS = Path(__file__).resolve().parents[2] / "scripts/layers"
CORE = ("pool", "qp", "cache", "heap", "device", "base")
API = '__attribute__((visibility("default")))'


def function(name: str, *callees: str, prefix: str = "") -> str:
    declarations = "".join(f"void {callee}(void);\n" for callee in callees)
    calls = "".join(f"{callee}(); " for callee in callees)
    return f"{declarations}{prefix} void {name}(void) {{ {calls}}}\n"


def circle(files: int) -> dict[str, str]:
    return {f"src/core/qp/{i}.c": function(f"step{i}", f"step{(i + 1) % files}")
            for i in range(files)}


# It uses everything that the rules allow.
GOOD_TREE = {
    "include/libdca/pool.h": f"struct dca_pool; {API} void dca_open(void);",
    "include/libdca/verbs.h": f"{API} void dca_post(void);",
    "src/verbs/post.c": '#include <libdca/verbs.h>\n#include "../backends/verbs/mr.h"\n'
    + function("dca_post", "dca_open", "dca__mr"),
    "src/run/calls/mr.c": function("ibv_reg_mr", "dca__driver", prefix=API),
    "src/run/hns/driver.c": function("dca__driver", "dca__command", "dca__list"),
    "src/common/list.c": function("dca__list"),
    "src/backends/verbs/mr.h": "",
    "src/backends/verbs/mr.c": function("dca__mr", "dca_open", "ibv_reg_mr"),
    "src/backends/hns/command.c": function("dca__command"),
    "src/core/pool/open.c": '#include <libdca/pool.h>\n#include "../heap/heap.h"\n'
    + "struct dca_pool { int x; };" + function("dca_open", "dca__qp", "dca__base"),
    "src/core/base/types.h": "#include <libdca/pool.h>\nstruct dca_pool_attr;\n"
    + '/* struct dca_pool, dca__qp()\n#include "../qp/qp.h" */',
    **{f"src/core/{layer}/{layer}.c": function(f"dca__{layer}") for layer in CORE},
    **{f"src/core/{layer}/{layer}.h": "" for layer in CORE},
    **circle(4),
}


class Rules(unittest.TestCase):
    tree: Path

    @classmethod
    def setUpClass(cls) -> None:
        folder = TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.tree = Path(folder.name)

    def faults(self, changes: dict[str, str]) -> list[str]:
        """Run the check on the good tree with these files added or replaced."""
        build, files, commands = self.tree / "build", GOOD_TREE | changes, []
        for path in self.tree.glob("src/**/*.[ch]"):
            path.unlink()
        for name, text in files.items():
            (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            (self.tree / name).write_text(text + "\n")
        (build / "src").mkdir(parents=True, exist_ok=True)
        for name in (name for name in files if name.endswith(".c")):
            output = f"src/{hash(files[name]):x}.o"
            command = f"cc -fvisibility=hidden -I../include -I../src -c ../{name} -o {output}"
            if not (build / output).exists():
                subprocess.run(command.split(), cwd=build, check=True)
            commands.append({"file": f"../{name}", "output": output, "command": command})
        (build / "compile_commands.json").write_text(json.dumps(commands))

        result = subprocess.run([LAYERS, build, self.tree], text=True, check=False,
                                capture_output=True)
        self.assertEqual((result.returncode, result.stderr), (int(bool(result.stdout)), ""))
        return [line for line in result.stdout.splitlines() if not line.startswith(" ")]

    def refuses(self, name: str, text: str, pattern: str) -> None:
        faults = self.faults({name: text})
        self.assertEqual(len(faults), 1, faults)
        self.assertRegex(faults[0], f"^{name}: {pattern}")

    def test_the_good_tree_passes(self) -> None:
        self.assertEqual(self.faults({}), [])

    def test_no_layer_of_the_core_uses_the_one_above(self) -> None:
        for upper, lower in zip(CORE, CORE[1:]):
            self.refuses(f"src/core/{lower}/x.c", function("x", f"dca__{upper}"),
                         f"calls dca__{upper} .* above")
            self.refuses(f"src/core/{lower}/x.h", f'#include "../{upper}/{upper}.h"',
                         f"includes src/core/{upper}/.* above")

    def test_an_include_is_found_along_the_search_path(self) -> None:
        self.refuses("src/core/heap/x.h", "#include <core/qp/qp.h>", "includes .* above")

    def test_an_unused_inline_function_counts(self) -> None:
        self.refuses("src/core/heap/x.h", function("x", "dca__qp", prefix="static inline"),
                     "calls dca__qp .* above")

    def test_a_call_that_only_the_object_shows_counts(self) -> None:
        self.refuses("src/core/heap/x.c", "#define UP(x) dca__##x\n" + function("x", "UP(qp)"),
                     "calls dca__qp .* above")

    def test_being_public_allows_no_upward_use(self) -> None:
        self.refuses("src/core/qp/x.c", function("x", "dca_open"), "calls .* above")
        self.refuses("src/backends/verbs/x.c", function("x", "dca_post"), "calls .* above")
        self.refuses("src/core/pool/x.h", "#include <libdca/verbs.h>", "includes .* above")

    def test_what_is_common_uses_nothing_else(self) -> None:
        self.refuses("src/common/x.c", function("x", "dca__base"), "calls .* above")

    def test_the_core_calls_no_backend(self) -> None:
        self.refuses("src/core/pool/x.c", function("x", "dca__command"), "calls .* above")

    def test_the_core_is_closed_to_the_rest(self) -> None:
        for folder in ("run/calls", "verbs", "run/hns", "backends/mock"):
            self.refuses(f"src/{folder}/x.c", function("x", "dca__base"), "calls .* internal")
            self.refuses(f"src/{folder}/x.h", '#include "core/base/base.h"',
                         "includes .* internal")

    def test_a_backend_is_open_to_its_own_top_layer_only(self) -> None:
        self.refuses("src/verbs/x.c", function("x", "dca__command"), "calls .* internal")
        self.refuses("src/run/hns/x.c", function("x", "dca__mr"), "calls .* internal")
        self.refuses("src/backends/hns/x.c", function("x", "dca__mr"), "calls .* internal")

    def test_only_the_pool_layer_knows_the_pool(self) -> None:
        self.refuses("src/core/qp/x.h", "struct dca_pool *pool;", "uses struct dca_pool")

    def test_only_the_pool_layer_exports(self) -> None:
        self.refuses("src/core/qp/x.c", function("dca_x", prefix=API), "exports dca_x")

    def test_every_file_is_in_a_layer(self) -> None:
        for name in ("core/x.c", "core/x.h", "core/other/x.c", "backends/x.h", "other/x.c"):
            self.refuses(f"src/{name}", "int x;", "is in no layer")

    def test_a_circle_of_five_is_too_large(self) -> None:
        self.assertEqual(self.faults(circle(5)), ["5 files call one another in a circle:"])

    def test_an_inline_function_can_close_a_circle(self) -> None:
        self.assertEqual(self.faults(circle(5) | {
            "src/core/qp/back.h": function("back", "step0", prefix="static inline"),
            "src/core/qp/4.c": '#include "back.h"\nvoid step4(void) { back(); }',
        }), ["5 files call one another in a circle:"])


if __name__ == "__main__":
    unittest.main()
