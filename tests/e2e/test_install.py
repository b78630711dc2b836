"""What `cmake --install` puts in place. scripts/package-test covers the .deb."""
import functools
import os
import pathlib
import re
import shlex
import subprocess

import pytest

from harness import ROOT, WHYLOCK, scratch, whylock

SUBCOMMANDS = "record report diff stacks top sched syscalls cpu stalls system doctor".split()
EVERY_COMMAND = pytest.mark.parametrize("words", [(), *((name,) for name in SUBCOMMANDS)], ids=str)
SHELLS = pytest.mark.parametrize("shell", ["bash", "zsh"])


@functools.lru_cache(maxsize=None)
def prefix():
    directory = scratch() / "a prefix"
    subprocess.run(["cmake", "--install", pathlib.Path(WHYLOCK).parent, "--prefix", directory],
                   check=True, capture_output=True)
    return directory


def options(*words):
    """(short, long) for each option in a command's --help."""
    found = re.findall(r"^  (?:(-\w), )?(--[\w-]+)", whylock(*words, "--help").stdout, re.M)
    assert len(found) > 1
    return found


BASH = """
. /usr/share/bash-completion/bash_completion
. "$0/share/bash-completion/completions/whylock"
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*" COMP_POINT=${#COMP_LINE}
_whylock "$1" 2>/dev/null
printf '%s\\n' "${COMPREPLY[@]}"
"""

# zsh completes only on a terminal, and tells of its matches only through compadd.
ZSH_SETUP = """
autoload -U compinit && compinit -u -D
compadd() {
    if (( ${@[(I)-[ADO]]} )); then builtin compadd "$@"; return; fi
    local -a found
    builtin compadd -O found "$@"
    print -rl -- $found >>$MATCHES
    builtin compadd "$@"
}
offer() { zle complete-word; exit }
zle -N offer
bindkey '^I' offer
print "set up"
"""
ZSH = """
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'fpath=($FUNCTIONS $fpath); eval $SETUP'
zpty -r shell ignored '*set up*'
zpty -w -n shell "$1"$'\\t'
while zpty -r shell ignored; do done
"""


def complete(shell, *words, cwd=None):
    """What the shell offers for the last of the words."""
    environment = {**os.environ, "PATH": f"{prefix()}/bin:{os.environ['PATH']}", "TERM": "dumb"}
    if shell == "bash":
        return set(subprocess.check_output(["bash", "-c", BASH, prefix(), "whylock", *words],
                                           env=environment, text=True, cwd=cwd).split())
    matches = scratch() / "matches"
    matches.write_text("")
    line = " ".join(["whylock", *map(shlex.quote, words[:-1]), words[-1]])
    subprocess.run(["zsh", "-f", "-c", ZSH, "zsh", line], timeout=120, cwd=cwd, env={
        **environment, "SETUP": ZSH_SETUP, "MATCHES": str(matches),
        "FUNCTIONS": f"{prefix()}/share/zsh/site-functions"})
    return set(matches.read_text().split())


@functools.lru_cache(maxsize=None)
def manual():
    page = subprocess.run(["man", "--warnings", "-l", prefix() / "share/man/man1/whylock.1.gz"],
                          capture_output=True, text=True, check=True,
                          env={**os.environ, "LC_ALL": "C", "MANWIDTH": "200"})
    assert page.stderr == ""
    return page.stdout


def test_everything_is_installed():
    version = subprocess.check_output([prefix() / "bin/whylock", "--version"], text=True)
    assert version.strip() in manual()
    for source, place in [("include", "."), ("gdbscripts", "share/whylock"),
                          ("stap", "share/whylock"), ("docs", "share/doc/whylock")]:
        files = [path for path in (ROOT / source).rglob("*.*") if path.suffix != ".pyc"]
        assert files
        for path in files:
            assert (prefix() / place / path.relative_to(ROOT)).read_bytes() == path.read_bytes()


def test_the_list_of_subcommands_is_whole():
    table = (ROOT / "src/cli/main.c").read_text()
    assert set(re.findall(r'\{"([a-z]+)", command_', table)) == set(SUBCOMMANDS)


@EVERY_COMMAND
def test_the_man_page_has_every_option(words):
    common, commands = manual().split("\nCOMMANDS\n")
    sections = re.split(r"^   (?=whylock)|^(?=EXIT)", commands, flags=re.M)
    heading = f"whylock {words[0]} " if words else "whylock\n"
    own, = [text for text in sections if text.startswith(heading)]
    documented = set(re.findall(r"(?<![\w-])--?\w[\w-]*", common + own))
    assert {flag for pair in options(*words) for flag in pair if flag} <= documented


@SHELLS
@EVERY_COMMAND
def test_every_option_completes(shell, words):
    assert {long for _, long in options(*words)} <= complete(shell, *words, "--")


@SHELLS
@pytest.mark.parametrize("words", [
    "--tracer", "--watch", "--side", "--format", "report --format", "diff --format",
    "stacks --by", "stacks --format", "cpu --by", "cpu --sort", "cpu --format", "system --format"])
def test_the_values_offered_are_those_accepted(shell, words):
    words = words.split()
    operands = {"report": ["a"], "diff": ["a", "b"], "system": []}.get(words[0], ["--", "true"])
    refusal = whylock(*words, "?", *operands, status=2).stderr
    accepted = re.search(r"(\w+(, \w+)+?)(, not|$)", refusal, re.M).group(1).split(", ")
    assert complete(shell, *words, "") == set(accepted)


@SHELLS
def test_subcommands_files_and_commands_complete(shell, tmp_path):
    (tmp_path / "saved.json").touch()
    assert complete(shell, "") == set(SUBCOMMANDS)
    assert complete(shell, "report", "sa", cwd=tmp_path) == {"saved.json"}
    assert complete(shell, "-f", "sa", cwd=tmp_path) == {"saved.json"}
    assert "sleep" in complete(shell, "-d", "5", "--", "slee")
