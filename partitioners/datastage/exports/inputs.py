"""One input of a stage while its link is being settled."""

from dataclasses import dataclass, replace

from partitioners.datastage.exports.flow import COPIED_COLUMN, Flow
from partitioners.datastage.exports.job import JobLink
from partitioners.datastage.exports.link_settings import column_name
from partitioners.datastage.exports.stage_settings import StageSettings
from partitioners.datastage.exports.wiring import Wire
from partitioners.order.key_spec import Key

_INTEGERS = ("tinyint", "smallint", "integer", "bigint")
_NUMBERS = (*_INTEGERS, "decimal", "float", "real", "double")


@dataclass(slots=True)
class Input:
    """`before` and `after` are the flow at the link's two ends. `keys` are the stage's, under this input's names.

    On a lookup's reference, `stream_keys` are the stream's columns that `keys` must equal.
    """

    link: JobLink
    wire: Wire
    before: Flow
    after: Flow
    keys: tuple[Key, ...]
    from_sequential: bool
    stream_keys: tuple[Key, ...] = ()

    def read_lookup_keys(self) -> None:
        keyed = [column for column in self.wire.output.columns if column.lookup_key.strip()]
        copied = [COPIED_COLUMN.fullmatch(column.lookup_key) for column in keyed]
        self.keys = tuple(Key(column_name(column.name)) for column in keyed)
        self.stream_keys = tuple(Key(found[2] if found else "an expression") for found in copied)

    def placed(self) -> Flow:
        """The flow after the link's partitioner."""
        link = self.link
        if link.method == "same":
            return self.before
        return Flow(link.method or "unknown", link.keys, placed_by=None if link.is_auto else link.name)

    def has_computed_key(self) -> bool:
        names = {key.column for key in self.keys}
        derivations = (column.derivation for column in self.wire.output.columns if column.name in names)
        return any(each.strip() and not COPIED_COLUMN.fullmatch(each) for each in derivations)

    def key_types(self, keys: tuple[Key, ...] | None = None) -> list[str]:
        """Empty for a key that is no number, or is not declared."""
        types = {column_name(c.name): c.type for c in self.wire.output.columns if c.type.startswith(_NUMBERS)}
        return [types.get(str(key.column), "") for key in keys or self.keys]


def widen_keys(inputs: list[Input], settings: StageSettings) -> list[str]:
    """Spark hashes numbers of different types apart, so keys that must meet get one type. Says where they cannot."""
    if settings.needs.references:
        pairs = [
            [(inputs[0], e.stream_keys), (e, e.keys)] for e in inputs[1:] if e.placed().method == "hash" and e.keys
        ]
    else:
        pairs = [[(each, each.keys) for each in inputs]] if settings.needs.method else []
    notes = []
    for sides in pairs:
        for place, types in enumerate(zip(*(each.key_types(keys) for each, keys in sides), strict=True)):
            if "" in types or len(set(types)) == 1:
                continue
            common = "int" if set(types) <= set(_INTEGERS) else "number"
            for each, keys in sides:
                link, column = each.link, keys[place].column
                if link.method == "hash":
                    link.keys = tuple(replace(key, type=common) if key.column == column else key for key in link.keys)
                elif link.method == "same" and each.before.method == "hash":
                    notes.append(
                        f"The inputs of {link.target} differ in the type of {column}, which Spark hashes apart. "
                        f"Cast it to one type before the hash that reaches {link.name}."
                    )
    return notes
