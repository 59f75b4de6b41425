"""The Jinja in a flow's strings. Results are values in it, and are never expanded themselves."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from podium.core import shell_quoting
from podium.core.graph import Flaw, Shape, with_reviews
from podium.core.steps import StepSpec
from podium.core.text import suggest

if TYPE_CHECKING:
    from jinja2 import Environment

_WHOLE = re.compile(r"\s*\{\{-?((?:(?!\{\{|\}\}).)*?)-?\}\}\s*", re.S)
_DASHED = re.compile(r"\bsteps\.(\w+(?:-\w+)+)(?=\.)")
_FENCED = re.compile(r"```(?:json\w?)?\s*\n(?=(.*?)```)", re.S | re.I)
_NAMES = ("input", "steps", "item", "index")
_EXPRESSIONS = ("when", "for_each", "approve")
KEYS = (*_EXPRESSIONS, "task", "check", "arguments")
"""The keys of a step that may hold templates."""
_FIELDS = ("result", "output", "data", "status")


class TemplateError(Exception):
    pass


def parse_data(text: str) -> Any:
    """A result as JSON, also when a model put it in a code fence. None if it is not JSON."""
    # `int` refuses NaN and Infinity, which are words and not JSON.
    for candidate in (text, *_FENCED.findall(text)):
        try:
            return json.loads(candidate, parse_constant=int)
        except (ValueError, RecursionError):
            continue
    return None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


@cache
def _environment() -> "Environment":
    from jinja2 import StrictUndefined, Undefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class DataEnvironment(ImmutableSandboxedEnvironment):
        intercepted_binops = frozenset({"**", "*"})

        def getattr(self, obj: Any, attribute: str) -> Any:
            # Keys win over methods, or `input.items` would be the method of a dict.
            if isinstance(obj, Mapping) and attribute in obj:
                return obj[attribute]
            return super().getattr(obj, attribute)

        def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
            numbers = all(isinstance(side, int | float) for side in (left, right))
            counts = [abs(side) for side in (left, right) if isinstance(side, int)]
            if (operator == "**" and numbers and abs(right) > 64) or (
                not numbers and max(counts, default=0) > 1e4
            ):
                raise TemplateError("the value would be too large")
            return super().call_binop(context, operator, left, right)

    def show(value: Any) -> Any:
        return value if isinstance(value, Undefined) else as_text(value)

    # A flow has comments of its own, and `${#x}` is common in commands.
    return DataEnvironment(
        undefined=StrictUndefined,
        finalize=show,
        keep_trailing_newline=True,
        comment_start_string="\0#",
        comment_end_string="#\0",
    )


def _source(text: str) -> str:
    """Rewrite step ids with dashes, which Jinja would read as subtraction."""
    return re.sub(r"\{[{%].*?[%}]\}", lambda m: _DASHED.sub(r"steps['\1']", m[0]), text, flags=re.S)


@lru_cache(maxsize=4096)
def _expression(text: str) -> Callable[..., Any]:
    whole = _WHOLE.fullmatch(text)
    source = _DASHED.sub(r"steps['\1']", whole[1] if whole else text)
    return _environment().compile_expression(source, undefined_to_none=False)


@lru_cache(maxsize=4096)
def _template(text: str, quote: bool) -> Callable[..., str]:
    environment = _environment()
    if quote:
        # Each value is marked as it is printed, so that it can be quoted for the place where it lands.
        show = environment.finalize
        assert show is not None
        environment = environment.overlay(
            finalize=lambda value: f"\0{str(show(value)).replace(chr(0), '')}\0"
        )
    return environment.from_string(_source(text)).render


def _is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def _guarded(text: str, compute: Callable[[], Any]) -> Any:
    try:
        return compute()
    except Exception as error:  # An expression can raise anything that Python's operators can.
        reason = str(error).replace("'dict object' has no attribute", "there is no")
        reason = reason.replace("'None' has no attribute", "the value is not JSON, or is null, so it has no")
        hint = " A step's data is none if its result is not JSON." if "NoneType" in reason else ""
        raise TemplateError(f"Cannot evaluate {text.strip()[:200]!r}: {reason}.{hint}") from error


def _plain(value: Any) -> Any:
    """JSON data only. Printing an undefined value raises, which names it."""

    def convert(other: Any) -> Any:
        str(other)
        return dict(other) if isinstance(other, Mapping) else list(other)

    return json.loads(json.dumps(value, default=convert))


def evaluate(text: str, names: Mapping[str, Any]) -> Any:
    """The value of an expression, written with or without braces."""
    return _guarded(text, lambda: _plain(_expression(text)(names)))


def holds(condition: str, names: Mapping[str, Any]) -> bool:
    value = evaluate(condition, names)
    # Commands and agents answer in text, and these words must not count as true for not being empty.
    return bool(value) and not (
        isinstance(value, str) and value.strip(" \t\r\n.!*`").lower() in ("false", "no")
    )


def render(text: str, names: Mapping[str, Any]) -> str:
    return str(_guarded(text, lambda: _template(text, False)(names))) if _is_template(text) else text


def render_command(text: str, names: Mapping[str, Any]) -> str:
    """A shell command in which every value stays data, whichever quotes it stands in."""
    if not _is_template(text):
        return text
    pieces = str(_guarded(text, lambda: _template(text, True)(names))).split("\0")
    try:
        return shell_quoting.join(pieces)
    except shell_quoting.Unsafe as error:
        raise TemplateError(str(error)) from error


@lru_cache(maxsize=4096)
def uses_item(expression: str) -> bool:
    return not names_in(expression, expression=True).isdisjoint(_NAMES[2:])


def names_in(value: Any, *, expression: bool) -> set[str]:
    from jinja2 import meta

    return {name for tree in _trees(value, expression) for name in meta.find_undeclared_variables(tree)}


def required_input(spec: StepSpec, key: str) -> Iterator[tuple[str, ...]]:
    """The paths under `input` that a step's key always reads, with no guard against their absence."""
    from jinja2 import nodes

    for tree in _trees(getattr(spec, key), key in _EXPRESSIONS):
        if any(name.name == "input" and name.ctx == "store" for name in tree.find_all(nodes.Name)):
            continue
        for path in _unguarded(tree):
            if path[0] == "input":
                yield tuple(str(part) for part in takewhile(lambda part: part is not None, path[1:]))


def paths(spec: StepSpec, key: str) -> Iterator[tuple[list[str | None], list[str]]]:
    """Each path that a step's key reads, with the texts that it is tested for being equal to."""
    from jinja2 import nodes

    for tree in _trees(getattr(spec, key), key in _EXPRESSIONS):
        own = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
        methods = {id(call.node) for call in tree.find_all(nodes.Call)}
        compared: dict[int, list[str]] = {}
        for test in tree.find_all(nodes.Compare):
            op, left, right = test.ops[0].op, test.expr, test.ops[0].expr
            pairs = [(left, right), (right, left)] if op in ("eq", "ne") else []
            if op in ("in", "notin") and isinstance(right, nodes.List | nodes.Tuple):
                pairs = [(left, item) for item in right.items]
            for side, other in pairs:
                if isinstance(other, nodes.Const) and isinstance(other.value, str):
                    compared.setdefault(id(side), []).append(other.value)
        for node in tree.find_all((nodes.Getattr, nodes.Getitem, nodes.Name)):
            sliced = any(node.find_all(nodes.Slice))
            if id(node) not in methods and not sliced and (path := _path(node))[0] not in own:
                yield path, compared.get(id(node), [])


def plain_path(expression: Any) -> list[str | None]:
    """The path that an expression consists of. Empty if it is anything else."""
    from jinja2 import nodes

    for tree in _trees(expression, True) if isinstance(expression, str) else ():
        for output in tree.find_all(nodes.Output):
            if len(output.nodes) == 1 and None not in (path := _path(output.nodes[0])):
                return path
    return []


def _unguarded(node: Any) -> Iterator[list[str | None]]:
    from jinja2 import nodes

    parts: Iterable[Any] = ()
    match node:
        case nodes.Getattr() | nodes.Getitem():
            yield _path(node)
            parts = node.iter_child_nodes()
        case nodes.If() | nodes.CondExpr():
            parts = [node.test]
        case nodes.And() | nodes.Or():
            parts = [node.left]
        case nodes.For():
            parts = [node.iter]
        case nodes.Filter() if node.name not in ("default", "d", "items"):
            parts = [node.node]
        case nodes.Call():
            parts = [node.node]
        case nodes.Template() | nodes.Output() | nodes.BinExpr() | nodes.UnaryExpr() | nodes.Concat():
            parts = node.iter_child_nodes()
        case nodes.Compare():
            parts = [node.expr, node.ops[0].expr]
    for part in parts:
        yield from _unguarded(part)


def _trees(value: Any, expression: bool) -> Iterator[Any]:
    from jinja2 import TemplateSyntaxError

    texts = [_braced(value)] if expression and isinstance(value, str) else _strings(value)
    for text in filter(_is_template, texts):
        try:
            yield _environment().parse(_source(text))
        except TemplateSyntaxError as error:
            raise TemplateError(f"Cannot read {text[:200]!r}: {error.message}.") from error


def _braced(expression: str) -> str:
    return expression if _WHOLE.fullmatch(expression) else f"{{{{ {expression} }}}}"


def fill(value: Any, names: Mapping[str, Any]) -> Any:
    """Arguments with their strings expanded. A string that is one expression keeps that value's type."""
    if isinstance(value, str):
        if not _WHOLE.fullmatch(value):
            return render(value, names)
        whole = evaluate(value, names)
        # The line end of a YAML block belongs to a text, but must not turn a list into one.
        return whole if value == value.strip() or isinstance(whole, list | dict) else render(value, names)
    if isinstance(value, dict):
        return {key: fill(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, names) for item in value]
    return value


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def flaws(steps: Sequence[StepSpec]) -> list[Flaw]:
    """Syntax errors, names that can never be defined, and results that would be read before they exist."""
    shape = Shape(with_reviews(steps)[0])
    found = []
    for index, spec in enumerate(steps):
        for key in KEYS:
            value = getattr(spec, key)
            hint = " For braces that are plain text, write {% raw %}{{…}}{% endraw %}."
            if key in _EXPRESSIONS and isinstance(value, str):
                mixed = "{{" in value and not _WHOLE.fullmatch(value)
                hint = " Write one expression with no braces inside, such as input.n > 10." if mixed else ""
                value = _braced(value)
            fans_out = spec.for_each is not None and key != "for_each"
            for text in filter(_is_template, _strings(value)):
                if message := _flaw(text, shape, spec.step, _NAMES if fans_out else _NAMES[:2], hint):
                    found.append(Flaw(index, key, f"In {key} of step '{spec.step}': {message}"))
    return found


def _flaw(text: str, shape: Shape, owner: str, names: Sequence[str], syntax_hint: str) -> str | None:
    from jinja2 import TemplateSyntaxError, meta, nodes

    try:
        tree = _environment().parse(_source(text))
        used = meta.find_undeclared_variables(tree)
    except TemplateSyntaxError as error:
        return f"{(error.message or 'bad syntax').rstrip('.')}. Fix the template.{syntax_hint}"
    for name in sorted(used - {*names}):
        if dashed := re.search(rf"\.(\w+(?:-\w+)*-{re.escape(name)}(?:-\w+)*)\b", text):
            return f"a dash means subtraction. Write .{dashed[1]} as ['{dashed[1]}']."
        return f"'{name}' is not defined here. Use {', '.join(names)}.{suggest(name, names)}"
    for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
        match _path(node):
            case ["steps", str(step)] if step not in shape.steps:
                return f"there is no step '{step}'.{suggest(step, shape.steps)}"
            case ["steps", str(step)] if not shape.follows(owner, step):
                return f"it uses step '{step}', but does not come after it. Add `needs: {step}`."
            case ["steps", str(step), str(field)] if step in shape.steps and field not in _FIELDS:
                return f"a step has {', '.join(_FIELDS)}, but no '{field}'.{suggest(field, _FIELDS)}"
    for compared in tree.find_all(nodes.Compare):
        sides = (compared.expr, compared.ops[0].expr)
        if any(isinstance(side, nodes.Const) and isinstance(side.value, int | float) for side in sides):
            for side in sides:
                match _path(side):
                    case ["steps", str(step), "result" | "output"]:
                        return f"a result is text. To compare it with this value, write steps.{step}.data."
    return None


def _path(node: Any) -> list[str | None]:
    """`a.b["c"]` as its three names. A part that is computed is None."""
    from jinja2 import nodes

    if isinstance(node, nodes.Getattr):
        return [*_path(node.node), node.attr]
    if isinstance(node, nodes.Getitem):
        return [*_path(node.node), str(node.arg.value) if isinstance(node.arg, nodes.Const) else None]
    return [node.name if isinstance(node, nodes.Name) else None]
