"""What a shell command would run, as far as its text can tell.

tree-sitter's grammar is made for editors and reads some text differently from bash: it joins two lines when
the second starts with a backslash, and misses backticks in `${x:-...}`. So a command counts as understood
only if every node, every word and every gap between them is of a kind on which the two agree.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_LENGTH = 200_000
_MAX_NESTING = 16
_MAX_WRAPPED = 200

SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"})
FIND_RUNS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
_EVALUATORS = frozenset({"eval", "trap", "alias", "source", "."})
# Programs that run another, and how many operands of their own come before it.
_WRAPPERS = {
    **dict.fromkeys(("env", "sudo", "doas", "xargs", "nohup", "nice", "ionice", "time", "timeout"), 0),
    **dict.fromkeys(("command", "builtin", "exec", "coproc", "setsid", "stdbuf", "watch", "busybox"), 0),
    **dict.fromkeys(("strace", "unshare", "parallel", "npx", "uvx", "chrt", "script"), 0),
    **dict.fromkeys(("flock", "chroot", "taskset", "ssh", "su", "runuser"), 1),
}
RUNNERS = frozenset({"uv", "poetry", "pipenv", "pdm", "conda", "bundle", "npm", "pnpm", "yarn"})
_KEYWORDS = frozenset({"if", "then", "elif", "else", "while", "until", "do", "!", "{", "coproc"})

_STRUCTURE = frozenset(
    {"program", "list", "pipeline", "subshell", "negated_command", "redirected_statement", "comment"}
    | {"command", "command_name", "command_substitution", "process_substitution", "file_redirect"}
    | {"word", "number", "string", "string_content", "raw_string", "concatenation", "brace_expression"}
    | {"simple_expansion", "expansion", "variable_name", "special_variable_name", "file_descriptor"}
    | {"compound_statement"}
)
_DOUBTS = {
    "variable_assignment": "it sets a variable",
    "declaration_command": "it sets a variable",
    "heredoc_redirect": "it has a here-document",
    "function_definition": "it defines a function",
}
_MISREAD = "it cannot be parsed with certainty"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_BLANK = re.compile(rb"(?:[ \t]+(?:\\\n)*)*+")
_BETWEEN = re.compile(rb"(?:[ \t]+(?:\\\n)*|\n)*+")
_BARE = re.compile(rb"""(?:[^\s\\'"`$;&|<>()]|\\[^\n])++""")
_QUOTED = re.compile(rb'(?:[^\\"`$]|\\[^\n]|\$(?![\w({\[\\]))*+')
_VARIABLE = re.compile(rb"\$(?:\w+|[?#@*$!-]|\{\w+\})")
_HARMLESS = re.compile(rb"\d?>&[ \t]*[12]|(?:\d?>>?|&>>?|<)[ \t]*/dev/null")
_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\$`]|\\.)*+)"|\\(.)|([^'"\\$`*?\[~]+)""", re.DOTALL)
_BRACES = re.compile(r"\{(?!\})")
_OWN_OPERAND = re.compile(r"-.*|\w+=.*|[\d.]+[smhd]?", re.DOTALL)


@dataclass(frozen=True)
class Word:
    source: str
    value: str | None
    """Without its quotes. None if only the running shell can tell: a variable, a glob, a substitution."""

    @property
    def loose(self) -> str:
        return re.sub(r"""\$?['"]|\\""", "", self.source) if self.value is None else self.value


@dataclass(frozen=True)
class Part:
    """One simple command, without its redirections."""

    words: tuple[Word, ...]

    @property
    def source(self) -> str:
        return " ".join(word.source for word in self.words)

    @property
    def text(self) -> str:
        """One spelling for all the ways to quote the same words."""
        return " ".join(word.source if word.value is None else _quote(word.value) for word in self.words)


@dataclass
class Script:
    parts: list[Part] = field(default_factory=list)
    reached: list[tuple[str, ...]] = field(default_factory=list)
    """Whatever might run, erring towards more: the parts, and the commands that wrappers are given."""
    doubt: str = ""
    """Why `parts` may not be all that the command does. Empty if it is."""
    opaque: str = ""
    """Why it might run something that `reached` lacks."""

    def obscure(self, reason: str) -> None:
        self.doubt = self.doubt or reason
        self.opaque = self.opaque or reason


@lru_cache(maxsize=32)
def parse(command: str) -> Script:
    """The result is shared between callers, who must not change it."""
    script = _read(command)
    pending = [part.words for part in script.parts] + [_literals(words) for words in script.reached]
    script.reached = []
    budget = _MAX_WRAPPED
    while pending:
        words = pending.pop()
        script.reached.append(tuple(word.loose for word in words))
        if words[0].value is None:
            script.opaque = script.opaque or "the program that it runs is computed"
        for inner in _wrapped(words, script):
            budget -= 1 + sum(len(word.source) for word in inner) // 5000
            if budget < 0:
                script.obscure("it wraps too many commands")
                break
            if len(inner) > 1 or re.fullmatch(r"[\w./-]+", inner[0].loose):
                pending.append(inner)
                continue
            nested = _read(inner[0].loose if inner[0].value is not None else _unwrap(inner[0].source))
            if nested.opaque or inner[0].value is None:
                script.opaque = script.opaque or nested.opaque or "the program that it runs is computed"
            pending += [part.words for part in nested.parts] + [_literals(row) for row in nested.reached]
    return script


def program(word: str) -> str:
    return word.rpartition("/")[2]


def runs_others(name: str) -> bool:
    """Whether the program's job is to run whatever it is given."""
    return name in SHELLS or name in _EVALUATORS or name in _WRAPPERS


def _wrapped(words: Sequence[Word], script: Script) -> Iterator[tuple[Word, ...]]:
    """The commands that this one may run. One word alone is a script."""
    name, rest = program(words[0].loose), tuple(words[1:])
    if name in RUNNERS and rest and rest[0].loose in ("run", "exec"):
        name, rest = "exec", rest[1:]
    if name in _EVALUATORS:
        script.obscure(f"'{name}' runs text as commands")
        text = " ".join(word.loose for word in rest)
        yield (Word(text, text),)
    elif name in SHELLS:
        if not any(re.fullmatch(r"-[a-z]*c[a-z]*", word.loose) for word in rest):
            script.opaque = script.opaque or f"'{name}' reads its commands from elsewhere"
        yield from ((word,) for word in rest if not word.loose.startswith("-"))
    elif name == "find":
        for at, word in enumerate(rest[:-1]):
            if word.loose in FIND_RUNS:
                yield rest[at + 1 :]
    elif name in _WRAPPERS and not (name == "command" and rest and rest[0].loose in ("-v", "-V")):
        operands, after_option = _WRAPPERS[name], False
        for at, word in enumerate(rest):
            if not _OWN_OPERAND.fullmatch(word.loose):
                yield (word,) if " " in word.loose else rest[at:]
                # Which options take a value is not known, so a word after one may or may not be the program.
                operands -= not after_option
                if operands < 0:
                    break
            after_option = word.loose.startswith("-")


@cache
def _language() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _read(command: str) -> Script:
    from tree_sitter import Parser

    script = Script()
    if len(command) > MAX_LENGTH:
        script.obscure(f"it is longer than {MAX_LENGTH:,} characters")
    elif _CONTROL.search(command):
        script.obscure("it has control characters")
    else:
        source = command.encode()
        _walk(Parser(_language()).parse(source).root_node, source, script)
    if script.opaque:
        script.reached += _rough_split(command)
    return script


def _walk(root: "Node", source: bytes, script: Script) -> None:
    edges = (source[: root.start_byte], source[root.end_byte :])
    if root.has_error or not all(_BETWEEN.fullmatch(edge) for edge in edges):
        script.obscure(_MISREAD)
    stack = [(root, 0)]
    while stack:
        node, depth = stack.pop()
        kind, children = node.type, node.children
        if not _agrees(node, children, source):
            script.obscure(_MISREAD)
        if kind == "command":
            depth += 1
            if depth > _MAX_NESTING:
                script.obscure("it is nested too deeply")
                continue
            _add_part(children, source, script)
        elif kind == "file_redirect" and not _HARMLESS.fullmatch(source, node.start_byte, node.end_byte):
            script.doubt = script.doubt or "it redirects to or from a file"
        elif kind == "expansion" and not _VARIABLE.fullmatch(source, node.start_byte, node.end_byte):
            script.doubt = script.doubt or "it has a ${...} expansion with an operator"
        elif kind == "compound_statement" and children[0].type != "{":
            script.doubt = script.doubt or "it has arithmetic"
        elif node.is_named and kind not in _STRUCTURE:
            script.doubt = script.doubt or _DOUBTS.get(
                kind, f"it has shell syntax ({kind.replace('_', ' ')})"
            )
        if kind == "heredoc_redirect" and _is_quoted_heredoc(children, source):
            children = [child for child in children if child.type != "heredoc_body"]
        stack += [(child, depth) for child in reversed(children)]
    # `sh <<EOF` and `echo ... | sh` hold their commands as data.
    if any(program(part.words[0].loose) in SHELLS and len(part.words) == 1 for part in script.parts):
        script.opaque = script.opaque or "a shell reads its commands from elsewhere"


def _agrees(node: "Node", children: Sequence["Node"], source: bytes) -> bool:
    """Whether bash reads this node as tree-sitter did."""
    kind, start, end = node.type, node.start_byte, node.end_byte
    match kind:
        case "word" | "number":
            return bool(_BARE.fullmatch(source, start, end))
        case "string_content":
            return bool(_QUOTED.fullmatch(source, start, end))
        case "file_descriptor":
            return source[start:end].isdigit()
        case "comment":
            return start == 0 or source[start - 1] in b" \t\n"
        case "simple_expansion":
            return bool(_VARIABLE.fullmatch(source, start, end))
        case "heredoc_body":
            return source.find(b"`", start, end) < 0 and bool(children or source.find(b"$(", start, end) < 0)
        case "ansi_c_string" | "``":
            return False
        case "regex" | "extglob_pattern":
            return not re.search(rb"`|\$\(", source[start:end])
        case "compound_statement" | "negated_command" if (
            source[start] in b"{!" and source[start + 1 : start + 2].strip()
        ):
            # Without a space these begin a program's name.
            return False
        case "raw_string":
            return source.count(b"'", start, end) == 2
        case "command_substitution" if children[0].type != "$(":
            # Bash finds the closing backtick first, whatever quotes or comments lie between.
            return children[0].type == "`" and not re.search(rb"[`\\#]", source[start + 1 : end - 1])
        case "file_redirect" if len(node.children_by_field_name("destination")) > 1:
            return False
    if not children or kind == "heredoc_redirect":
        return True
    gaps = [(left.end_byte, right.start_byte) for left, right in pairwise(children)]
    if kind == "command" and any(
        a == b and "redirect" not in right.type for (a, b), right in zip(gaps, children[1:], strict=True)
    ):
        return False
    gaps += [(start, children[0].start_byte), (children[-1].end_byte, end)]
    space = _BLANK if kind in ("command", "file_redirect", "redirected_statement") else _BETWEEN
    return all(a == b or (kind != "concatenation" and space.fullmatch(source, a, b)) for a, b in gaps)


def _is_quoted_heredoc(children: Sequence["Node"], source: bytes) -> bool:
    return any(child.type == "heredoc_start" and source[child.start_byte] in b"'\"\\" for child in children)


def _add_part(children: Sequence["Node"], source: bytes, script: Script) -> None:
    spans = [
        source[child.start_byte : child.end_byte].decode(errors="replace")
        for child in children
        if child.type not in ("variable_assignment", "file_redirect", "herestring_redirect")
    ]
    if not spans:
        return
    words = tuple(Word(text, _value(text)) for text in spans)
    if words[0].value is None:
        script.obscure("the program that it runs is computed")
    elif words[0].source in _KEYWORDS or re.match(r"\w+\+?=", words[0].source):
        script.obscure(_MISREAD)
    script.parts.append(Part(words))


def _value(source: str) -> str | None:
    pieces, at = [], 0
    while at < len(source):
        piece = _PIECE.match(source, at)
        if not piece or (piece[4] and _BRACES.search(piece[4])):
            # A tilde is expanded only at the start of a word, and HEAD~1 is common.
            if at and source[at] == "~" and source[at - 1] not in "=:":
                pieces.append("~")
                at += 1
                continue
            return None
        pieces.append(re.sub(r'\\([$`"\\])', r"\1", piece[2]) if piece[2] else piece[piece.lastindex or 0])
        at = piece.end()
    return "".join(pieces)


def _quote(value: str) -> str:
    return value if re.fullmatch(r"[\w@%+=:,./^-][\w@%+=:,./^~-]*", value) else shlex.quote(value)


def _unwrap(source: str) -> str:
    return source[1:-1] if len(source) > 1 and source[0] == source[-1] == '"' else source


def _literals(words: Sequence[str]) -> tuple[Word, ...]:
    return tuple(Word(word, word) for word in words)


def _rough_split(command: str) -> list[tuple[str, ...]]:
    """Anything that looks like a command in text that could not be parsed, so that a deny rule still hits."""
    text = re.sub(r"\d*[<>]+&?[ \t]*[\w./-]+", " ", command.replace("\\\n", ""))
    found: dict[tuple[str, ...], None] = {}
    for quote in ("", "\n"):
        for piece in re.split(r"[;&|()`\n]", re.sub(r"""\$?['"]""", quote, text).replace("\\", "")):
            words = piece.split()
            at = next((i for i, word in enumerate(words) if word not in _KEYWORDS and "=" not in word), None)
            if at is not None:
                found[tuple(words[at:])] = None
    return list(found)
