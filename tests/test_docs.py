"""Runs the examples, and the code in the README and the manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rmcore as rm

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", TOP / "CHANGELOG.md", *sorted((TOP / "docs").rglob("*.md"))]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [code for kind, code in found if re.fullmatch(language, kind)]


def each_block(language):
    return [
        pytest.param(code, id=f"{page.stem}-{i}")
        for page in PAGES
        for i, code in enumerate(blocks(page, language))
    ]


def run(*command, cwd):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def build_and_run(folder, project, program):
    (folder / "CMakeLists.txt").write_text(project)
    (folder / "main.cpp").write_text(program, "utf-8")
    run("cmake", "-B", "build", f"-Drmcore_DIR={rm.get_cmake_dir()}", cwd=folder)
    run("cmake", "--build", "build", cwd=folder)
    run(next((folder / "build").rglob("app.exe" if os.name == "nt" else "app")), cwd=folder)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_python_blocks(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    run(sys.executable, "-W", "error", "page.py", cwd=tmp_path)


@pytest.mark.parametrize("program", each_block("cpp"))
def test_cpp_blocks_with_the_documented_cmake_project(program, tmp_path):
    (project,) = [code for page in PAGES for code in blocks(page, "cmake")]
    build_and_run(tmp_path, project, program)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_no_other_code_goes_unrun(page):
    assert not blocks(page, "(?!python$|cpp$|cmake$|sh$|text$|json$).*")
    fences = re.findall("```|~~~", page.read_text("utf-8"))
    assert len(fences) == 2 * len(blocks(page, ".*"))  # an indented block would not be found
    ci = (TOP / ".ci/run").read_text().splitlines()
    for line in "".join(blocks(page, "sh")).splitlines():
        command = line.partition("#")[0].strip()
        assert command in ci or command.startswith("pip install")  # which .ci/release covers


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([\w./-]+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("script", sorted((TOP / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_examples(script, tmp_path):
    assert run(sys.executable, script, cwd=tmp_path)
