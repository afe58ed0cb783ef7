#!/usr/bin/env python3
"""Runs clang-tidy on all of the project's C, C++ and CUDA code: tidy.py BUILD [FOLDER_OR_FILE...]

clang-tidy spends most of its time in the standard, Catch2 and cuMPI headers, once for each translation unit. So files
are merged into a few units, and a unit whose files clash is split until they no longer do.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DIRECTIVE = re.compile(r"^#\s*(?:include|if|ifdef|ifndef|elif|else|endif)\b.*$", re.MULTILINE)
NEEDS_GLOBAL_SCOPE = re.compile(r'^(namespace \w|extern "C"|template <>)', re.MULTILINE)

# Tests and examples multiply small constants and fill short vectors. The library is checked in full by its own unit.
SMALL_SIZE_FOLDERS = ("tests", "examples")
CHECKS_FOR_SMALL_SIZES = "--checks=-bugprone-*-widening-*,-performance-inefficient-vector-operation"


def project_files(paths: list[str]) -> list[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *paths]
    names = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [ROOT / name for name in names if (ROOT / name).exists()]


def preprocessor_options(build: Path) -> dict[Path, list[str]]:
    """The include folders and macros of each file that the build compiles. Foreign headers count as system headers."""
    options: dict[Path, list[str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(re.sub(r"-isystem[ =]", "-I", entry["command"]))
        own = (f"-I{ROOT}", "-D")
        flags = [
            word if word.startswith(own) and not word.startswith(f"-I{build}") else "-isystem" + word[2:]
            for word in words
            if word.startswith(("-I", "-D"))
        ]
        file = Path(entry["file"])
        is_unity = file.parent.name == "Unity"
        for name in re.findall(r'#include "(.*)"', file.read_text()) if is_unity else [file]:
            options[Path(name)] = flags
    return options


def group_of(file: Path) -> tuple[str, ...]:
    """Files with the same key are merged. A file that sets a macro for the headers it includes stays alone."""
    parts = file.relative_to(ROOT).parts
    if parts[0] == "include":
        return ("include",)
    if file.suffix == ".c" or re.search(r"^#define.*^#include", file.read_text(), re.MULTILINE | re.DOTALL):
        return parts
    if file.suffix == ".cu":
        return (".cu", str(parts[0] in SMALL_SIZE_FOLDERS))
    if parts[0] == "benchmarks":
        return ("benchmarks",)
    return parts[:2] if NEEDS_GLOBAL_SCOPE.search(file.read_text()) else (parts[0],)


def merged_source(files: list[Path], scratch: Path) -> str:
    """Includes each file, within a namespace of its own where it can live in one."""
    lines = []
    for index, file in enumerate(files):
        included = file
        if file.suffix == ".cu":
            included = scratch / f"{file.name}.cpp"
            subprocess.run([ROOT / "tests/sim/host-cuda", file, included], check=True)
        text = included.read_text()
        if file.suffix in (".cpp", ".cu") and len(files) > 1 and not NEEDS_GLOBAL_SCOPE.search(text):
            lines += [*DIRECTIVE.findall(text), f"namespace file_{index} {{", f'#include "{included}"', "}"]
        else:
            lines.append(f'#include "{included}"')
    return "\n".join(lines) + "\n"


def run_tidy(unit: Path, flags: list[str], *arguments: str) -> str:
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", *arguments, str(unit)]
    result = subprocess.run([*command, "--", "-w", "-ferror-limit=0", *flags], capture_output=True, text=True)
    return "" if result.returncode == 0 else result.stdout or result.stderr


def check(files: list[Path], options: dict[Path, list[str]]) -> str:
    """Returns clang-tidy's complaints about the files."""
    # A file that only a script compiles borrows the options of the test support.
    fallback = options[ROOT / "tests/support/array.cpp"]
    flags = [f"-iquote{file.parent}" for file in files] + [flag for file in files for flag in options.get(file, [])]
    flags = list(dict.fromkeys(flags + fallback))
    suffix = files[0].suffix
    flags += ["-xc"] if suffix == ".c" else ["-std=c++17"]
    if suffix == ".cu":
        flags += ["-include", "cumpi_sim/host_cuda.hpp"]

    with tempfile.TemporaryDirectory() as scratch:
        unit = Path(scratch) / "merged.cpp"
        unit.write_text(merged_source(files, Path(scratch)))
        # Parsing alone takes a fraction of the time of the checks.
        clashes = run_tidy(unit, flags, "--checks=-*,misc-static-assert") if len(files) > 1 else ""
        clash = re.search(r".*\[clang-diagnostic-error\]", clashes)
        if not clash:
            small_sizes = all(file.relative_to(ROOT).parts[0] in SMALL_SIZE_FOLDERS for file in files)
            return run_tidy(unit, flags, *([CHECKS_FOR_SMALL_SIZES] if small_sizes else []))

    print(f"note: splitting a unit of {len(files)} files, which costs time: {clash[0]}", flush=True)
    named = [file for file in files if f"{file}:" in clash[0]]
    first = named or files[: len(files) // 2]
    return check(first, options) + check([file for file in files if file not in first], options)


def main() -> int:
    options = preprocessor_options(Path(sys.argv[1]).resolve())
    groups: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for file in project_files(sys.argv[2:]):
        is_library_header = file.suffix in (".h", ".hpp") and file.is_relative_to(ROOT / "include")
        if is_library_header or file.suffix in (".c", ".cpp", ".cu"):
            groups[group_of(file)].append(file)

    units = sorted(groups.values(), key=len, reverse=True)
    shown: set[str] = set()
    with ThreadPoolExecutor(int(os.environ.get("CUMPI_JOBS") or os.cpu_count() or 1)) as pool:
        for report in pool.map(lambda files: check(files, options), units):
            for complaint in re.split(r"^(?=\S+:\d+:\d+: error:)", report, flags=re.MULTILINE):
                # A complaint about a header comes from every unit that includes it, by various paths.
                key = re.sub(r"^\S*/", "", complaint.partition("\n")[0])
                if key and key not in shown:
                    shown.add(key)
                    print(complaint, end="", flush=True)
    return 1 if shown else 0


if __name__ == "__main__":
    sys.exit(main())
