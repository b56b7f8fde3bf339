"""Finds a field in a YAML or JSON file, and replaces its value and no other byte.

libyaml says where each value lies, in JSON as in YAML. Nothing is ever written back from a parsed tree.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import yaml
from msgspec import Struct

from upgate.documents import parse_documents
from upgate.documents.paths import keys_of
from upgate.errors import BadInput
from upgate.git.source import Edit
from upgate.text import join_first

MAX_FILE_BYTES = 5 * 2**20
CONTEXT = 80
"""How many characters of a line are kept on each side of its value."""

_BOM = "\ufeff"
_ONLY_IN_JSON = re.compile(r"(?<=\\u)[dD](?=[89a-fA-F])|[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
"""Surrogate pairs and other characters that a JSON string may hold, and that libyaml refuses."""
_ENTRIES_BEFORE, _ENTRIES_AFTER = re.compile(r".*(?=,)"), re.compile(r"([^#,]*,)\s*[^\s#].*")
"""The other entries on a field's line, as in compact JSON. A diff leaves them out, since they may hold secrets."""
_MERGE = "tag:yaml.org,2002:merge"


class Field(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A field as one commit has it, with enough of its line to show a diff."""

    value: str | None = None
    problem: str = ""
    """Why it cannot be edited. It can still have a value, as an alias does."""
    line: int = 0
    prefix: str = ""
    suffix: str = ""
    unquoted: bool = False
    in_json: bool = False

    def spell(self, value: str) -> str:
        """Return the text to write for a value. It gains quotes only if it would be misread without, as 1.30 is."""
        if not self.unquoted:
            return value
        try:
            (read,) = parse_documents(f"[{value}]", "The value")[0]
        except BadInput:
            read = None
        stays_a_number = isinstance(read, float) and str(read) == value and _is_number(self.value or "")
        stays_text = read == value and not self.in_json
        return value if stays_text or stays_a_number else f'"{value}"'

    def diff(self, old: str, new: str) -> list[str]:
        old_text = old if old == self.value else self.spell(old)
        return [f"-{self.prefix}{old_text}{self.suffix}", f"+{self.prefix}{self.spell(new)}{self.suffix}"]


@dataclass(frozen=True)
class _Found:
    node: yaml.Node
    is_alias: bool = False


class File:
    """One file at one commit. `content` is None if the commit has no such file."""

    def __init__(self, path: str, content: bytes | None) -> None:
        self.path, self.problem, self.bom, self.text = path, "", "", ""
        self.documents: list[yaml.Node] = []
        try:
            self._parse(content)
        except BadInput as error:
            self.problem = error.message

    def field(self, edit: Edit) -> Field:
        try:
            found = self._find(edit)
            start, end = self._span(found.node, edit)
        except BadInput as error:
            return Field(problem=error.message)
        value, line = found.node.value.strip(), self.text.count("\n", 0, start) + 1
        if found.is_alias:
            problem = f"{edit.place} is an alias of line {line}. Name the field that has the anchor instead."
            return Field(value=value, problem=problem)
        prefix = re.split(r"[\r\n]", self.text[max(0, start - CONTEXT) : start])[-1]
        suffix = re.split(r"[\r\n]", self.text[end : end + CONTEXT])[0]
        before, after = _ENTRIES_BEFORE.match(prefix), _ENTRIES_AFTER.match(suffix)
        return Field(
            value=value,
            line=line,
            prefix=f"…{prefix[before.end() :]}" if before else prefix,
            suffix=f"{after[1]}…" if after else suffix,
            unquoted=not getattr(found.node, "style", ""),
            in_json=self.path.lower().endswith(".json"),
        )

    def rewrite(self, values: Mapping[Edit, str]) -> bytes:
        """Return the file with new values in these fields. Raises `BadInput` if one cannot be edited."""
        spans = {}
        for edit, value in values.items():
            field = self.field(edit)
            if field.problem:
                raise BadInput(field.problem)
            spans[self._span(self._find(edit).node, edit)] = field.spell(value)
        text = self.text
        for (start, end), spelled in sorted(spans.items(), reverse=True):
            text = text[:start] + spelled + text[end:]
        result = (self.bom + text).encode()
        check = File(self.path, result)
        if wrong := [edit.place for edit, value in values.items() if check.field(edit).value != value]:
            raise BadInput(f"Upgate cannot safely edit {join_first(wrong)}. Write it as one value on one line.")
        return result

    def _parse(self, content: bytes | None) -> None:
        if content is None:
            raise BadInput(f"The branch has no file {self.path}. If it has moved, change the cluster's source.")
        if len(content) > MAX_FILE_BYTES:
            raise BadInput(f"{self.path} is larger than {MAX_FILE_BYTES // 2**20} MiB. Declare the version elsewhere.")
        try:
            text = content.decode()
        except UnicodeDecodeError:
            raise BadInput(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from None
        self.bom, self.text = _BOM if text.startswith(_BOM) else "", text.removeprefix(_BOM)
        parse_documents(content, self.path, numbers_as_text=True)  # It bounds the nesting, and says where a fault is.
        try:
            self.documents = _compose(self.text)
        except yaml.YAMLError as error:
            line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
            raise BadInput(f"{self.path}, line {line}: not valid YAML: {getattr(error, 'problem', '')}.") from None

    def _find(self, edit: Edit) -> _Found:
        if self.problem:
            raise BadInput(self.problem)
        documents = [each for each in self.documents if not edit.object or _name_of(each) == edit.object]
        found = [each for document in documents for each in _walk(document, keys_of(edit.field))]
        if not found:
            raise BadInput(f"There is no field {edit.place}. Add it there, or change the cluster's source.")
        if len(found) > 1:
            lines = join_first(str(each.node.start_mark.line + 1) for each in found)
            remedy = "Keep one, or choose a document with the edit's `object`."
            raise BadInput(f"{edit.place} appears {len(found)} times, on lines {lines}. {remedy}")
        return found[0]

    def _span(self, node: yaml.Node, edit: Edit) -> tuple[int, int]:
        """Return where a value's own text lies: after any anchor or tag, and inside any quotes."""
        value = node.value.strip() if isinstance(node, yaml.ScalarNode) else ""
        start, end = node.start_mark.index, node.end_mark.index
        if not value or re.search(r"\s", value):
            raise BadInput(f"{edit.place} must hold one value, such as a version. Correct it, or the cluster's source.")
        if (quote := getattr(node, "style", "")) in ("'", '"'):
            return self.text.rindex(quote, start, end - 1) + 1, end - 1
        start = self.text.rindex(value, start, end)
        return start, start + len(value)


def _compose(text: str) -> list[yaml.Node]:
    """Return the documents' nodes. Only text that libyaml refuses gets stand-ins, which would change YAML's meaning."""
    try:
        return list(yaml.compose_all(text, yaml.CSafeLoader))
    except yaml.YAMLError:  # Each stand-in is one character too, so no position shifts.
        return list(yaml.compose_all(_ONLY_IN_JSON.sub("0", text), yaml.CSafeLoader))


def _walk(document: yaml.Node, keys: Iterable[str]) -> list[_Found]:
    found = [_Found(document)]
    for key in keys:
        found = [
            _Found(child.node, child.is_alias or parent.is_alias)
            for parent in found
            for child in _children(parent.node, key)
        ]
    return found


def _children(node: yaml.Node, key: str) -> Iterator[_Found]:
    """Yield what a node has under a key. An alias gives its anchor's node, which lies earlier in the file."""
    if isinstance(node, yaml.SequenceNode) and key.isdecimal() and int(key) < len(node.value):
        item, earlier = node.value[int(key)], node.value[: int(key)]
        begins = max([node.start_mark.index, *(each.end_mark.index for each in earlier)])
        yield _Found(item, item.start_mark.index < begins)
    if not isinstance(node, yaml.MappingNode):
        return
    own = [(name, value) for name, value in node.value if name.value == key]
    yield from (_Found(value, value.start_mark.index < name.end_mark.index) for name, value in own)
    merged = [] if own else [value for name, value in node.value if name.tag == _MERGE]
    for mapping in (each for value in merged for each in (value.value if value.id == "sequence" else [value])):
        if inherited := next(_children(mapping, key), None):
            yield _Found(inherited.node, is_alias=True)
            return


def _name_of(document: yaml.Node) -> str:
    parts = _walk(document, ["kind"]) + _walk(document, ["metadata", "name"])
    return "/".join(str(part.node.value) for part in parts if isinstance(part.node, yaml.ScalarNode))


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]+(\.[0-9]+)?", text))
