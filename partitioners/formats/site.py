"""What a format must know of the place where its job runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from partitioners.units import GIB


@dataclass(frozen=True)
class Site:
    settings: Mapping[str, str] = field(default_factory=dict)  # those of Spark SQL that the site or the user has set
    is_utc: bool = True  # whether Spark's JVM runs in UTC
    worker_nbytes: int = GIB  # the memory budget of each worker

    def is_on(self, name: str) -> bool:
        """For a setting that is off by default."""
        return self.settings.get(name, "").strip().lower() == "true"
