"""Fills job parameters into a setting."""

import re
from collections.abc import Iterable, Mapping

from partitioners.datastage.exports.design import Parameter

# The Designer's spelling, and OSH's.
_REFERENCE = re.compile(r'#(\$?\w[\w.$]*)#|\[&"?(\$?\w[\w.$]*)"?\]')
_SECRET_NAME = re.compile(r"passw|passphrase|pwd|(?<![a-z])pass(?![a-z])|secret|token|credential", re.IGNORECASE)
_SET_ELSEWHERE = ("", "$PROJDEF", "$ENV", "$UNSET")


class NotUnderstood(Exception):
    """A setting that cannot be carried over without a guess. The message is a sentence."""


class Parameters:
    """`names` are those that the job declares, or has asked for."""

    def __init__(self, own: Iterable[Parameter], of_sets: Mapping[str, Parameter], given: Mapping[str, str]) -> None:
        self._own, self._of_sets, self._given = {each.name: each for each in own}, of_sets, given
        self.names = set(self._own)

    def fill(self, text: str) -> str:
        return (
            _REFERENCE.sub(lambda found: self._value(found[1] or found[2]), text)
            if "#" in text or "&" in text
            else text
        )

    def is_on(self, variable: str) -> bool:
        """Whether an environment variable is set to true, as a parameter of the job or of one of its sets."""
        names = [variable, *(f"{name}.{variable}" for name in self._own if self._of_sets or self._given)]
        return any(self._setting(name).lower() in ("true", "1") for name in names)

    def _declared(self, name: str) -> Parameter | None:
        return self._own.get(name) or self._of_sets.get(name)

    def _setting(self, name: str) -> str:
        if name in self._given:
            self.names.add(name)
            return self._given[name]
        declared = self._declared(name)
        return declared.default if declared else ""

    def _value(self, name: str) -> str:
        self.names.add(name)
        declared, value = self._declared(name), self._setting(name)
        if (declared and declared.is_encrypted) or value.startswith("{iisenc}"):
            raise NotUnderstood(f"The parameter {name} is encrypted, so it is not shown. Name the key in the job.")
        if name not in self._given and (value in _SET_ELSEWHERE or _SECRET_NAME.search(name)):
            cause = "has no default" if value in _SET_ELSEWHERE else "may be a password, so its default is not used"
            raise NotUnderstood(f"The parameter {name} {cause}. Give its value with --param or `parameters`.")
        return value
