"""Splits a command as pasted, in any shell's style, into llama.cpp's part and its environment."""

import re
import shlex
from collections.abc import Sequence
from string import Template

from attrs import frozen

from moecore.errors import InputError
from moecore.flags.reading import SERVER
from moecore.flags.table import BY_NAME

MAX_COMMAND_LENGTH = 1 << 17
_PROGRAM = re.compile(
    r"(?:.*[/\\])?(?:ik_)?(llama-(?:server|cli|completion|fit-params|perplexity|[a-z-]*bench))(?:\.exe)?"
)
_ASSIGNMENT = re.compile(r"(?:\$env:)?([A-Za-z_]\w*)=(.*)", re.DOTALL | re.IGNORECASE)
_WINDOWS = re.compile(r"[\^`][ \t]*\n|\.exe\b|\b[A-Za-z]:\\|(?:^|\s)\.\\|\$env:", re.IGNORECASE)
_ENDS_COMMAND = re.compile(r"\||&|;$|[12]?>")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u00a0", "''\"\" ", "\ufeff\u200b\r")


@frozen
class Pasted:
    program: str
    words: tuple[str, ...]
    environment: dict[str, str]


def split_command(command: str | Sequence[str]) -> Pasted:
    """`command` is text, or words that a shell has split already. Nothing in it is ever run."""
    words = _split_text(command) if isinstance(command, str) else list(command)
    programs = [(at, match[1]) for at, word in enumerate(words) if (match := _PROGRAM.fullmatch(word[-300:]))]
    flags = [at for at, word in enumerate(words) if word in BY_NAME]
    # In `docker run --name llama-server IMAGE ...` and the like, the flags themselves are the landmark.
    start, program = next(
        ((at + 1, name) for at, name in reversed(programs) if not flags or at < flags[-1]),
        (flags[0] if flags else len(words), SERVER),
    )
    environment: dict[str, str] = {}
    for word in words[:start]:
        if assignment := _ASSIGNMENT.fullmatch(word):
            environment[assignment[1]] = _expand(assignment[2].removesuffix(";"), environment)
    end = next((at for at in range(start, len(words)) if _ENDS_COMMAND.match(words[at])), None)
    return Pasted(program, tuple(_expand(word, environment) for word in words[start:end]), environment)


def _expand(word: str, variables: dict[str, str]) -> str:
    if not variables:
        return word
    word = re.sub(r"%(\w+)%|\$env:(\w+)", lambda match: variables.get(match[1] or match[2], match[0]), word)
    word = Template(word).safe_substitute(variables)
    if len(word) > MAX_COMMAND_LENGTH:
        raise _too_long(len(word))
    return word


def _too_long(length: int) -> InputError:
    return InputError(
        f"The command has {length:,} characters (expected at most {MAX_COMMAND_LENGTH:,}).\nPaste the "
        "command alone."
    )


def _split_text(text: str) -> list[str]:
    if len(text) > MAX_COMMAND_LENGTH:
        raise _too_long(len(text))
    text = re.sub(r"(?m)^[ \t]*(?:```|#|::|(?i:rem) ).*\n?", "", text.translate(_TYPOGRAPHY))
    on_windows = _WINDOWS.search(text)
    text = re.sub(r"(\$env:\w+) *= *", r"\1=", text)
    text = re.sub(r"(?m)(?<=[\\^`\s])[ \t]#[ \t][^\n'\"]*$", "", text)
    # A space after the mark breaks a continuation in a shell, but what the guide meant is plain.
    text = re.sub(r"[\^`][ \t]*\n" if on_windows else r"\\[ \t]*\n", "", text + "\n")
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if on_windows else "\\"
    try:
        return [word for word in lexer if word.strip() and word != "\\"]
    except ValueError as error:
        raise InputError(
            f"The command cannot be split into words: {error}.\nPaste the whole of it."
        ) from error
