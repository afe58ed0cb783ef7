"""Compiles a file of misuses once, and checks that exactly its commented lines are rejected, each for its reason."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path


def main(source: Path, compiler: list[str]) -> int:
    lines = source.read_text().splitlines()
    expected = {n: line.split("// ")[1] for n, line in enumerate(lines, 1) if re.match(r" +\S.*// ", line)}
    command = [*compiler, "-std=c++17", "-fsyntax-only", "-Werror=unused-result", "-x", "c++", str(source)]
    report = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    named = {int(n) for n in re.findall(re.escape(source.name) + r":(\d+):\d+:", report)}
    errors = [line for line in report.splitlines() if "error" in line]

    faults = [f"line {n} compiles" for n in expected if n not in named]
    faults += [f"line {n} is rejected" for n in named if n not in expected and lines[n - 1].startswith("  ")]
    for reason, count in Counter(expected.values()).items():
        if sum(reason in line for line in errors) < count:
            faults.append(f"fewer than {count} errors say '{reason}'")
    print("\n".join([report, *faults]) if faults else f"{len(expected)} misuses are rejected")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
