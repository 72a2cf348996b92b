"""What a race measured, and the folder that keeps the latest outcome of each row."""

import enum
import json
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from . import cache


class Verdict(NamedTuple):
    """How good a result is: in words, by the standard for us, and by the one for peers."""

    text: str
    exact: bool
    accurate: bool


class Role(enum.StrEnum):
    RIVAL = "rival"  # the ratio is against the fastest accurate one
    APPROXIMATE = "approximate"  # shown beside the ratio, with its recall
    YARDSTICK = "yardstick"  # does another job, which a target names


@dataclass
class Result:
    name: str
    times: list[float] = field(default_factory=list)  # seconds a call, of the whole work
    verdict: Verdict | None = None
    memory: int | None = None
    estimate: float | None = None  # in place of times, for a peer that its trial ruled out
    absence: str | None = None
    role: Role = Role.RIVAL
    scale: float = 1  # what the measured times were multiplied by
    build: float | None = None

    @property
    def seconds(self):
        return min(self.times, default=self.estimate)


@dataclass
class Outcome:
    about: str
    ours: Result
    peers: list[Result]
    counts_build: bool | None = None
    memory_limit: float | None = None
    hardware: str = ""
    software: str = ""

    @property
    def best(self):
        """The fastest accurate rival, if there is one."""
        rivals = [peer for peer in self.peers if peer.role is Role.RIVAL and peer.verdict]
        accurate = [peer for peer in rivals if peer.verdict.accurate]
        return min(accurate, key=lambda peer: peer.seconds, default=None)

    def peer(self, name):
        """The peer of that name, if it has a time."""
        return next((peer for peer in self.peers if peer.name == name and peer.seconds), None)

    def ratio(self, peer):
        return peer.seconds / self.ours.seconds


def _path(name):
    return cache.folder() / "results" / f"{name}.json"


def store(name, outcome):
    draft = _path(name).with_suffix(".draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text(json.dumps(asdict(outcome), indent=1, default=lambda number: number.item()))
    draft.replace(_path(name))


def forget(name):
    _path(name).unlink(missing_ok=True)


def _result(fields):
    verdict = fields["verdict"] and Verdict(*fields["verdict"])
    return Result(**fields | {"verdict": verdict, "role": Role(fields["role"])})


def stored(names):
    """The outcomes of those rows that have one, by name."""
    outcomes = {}
    for name in names:
        if _path(name).exists():
            fields = json.loads(_path(name).read_text())
            fields.update(ours=_result(fields["ours"]), peers=list(map(_result, fields["peers"])))
            outcomes[name] = Outcome(**fields)
    return outcomes
