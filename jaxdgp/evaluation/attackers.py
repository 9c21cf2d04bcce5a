"""Loads the attacks' files, and gives each the evidence that it needs."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.attacks.builtin import ORDER
from jaxdgp.attacks.protocol import Cut, Evidence
from jaxdgp.config.attacks import CONTRASTS, NEEDS, users_attacks
from jaxdgp.errors import InputError
from jaxdgp.evaluation.contrasts import Contrast


@dataclasses.dataclass(frozen=True, eq=False)
class Attack:
    """An attack's file, with its options."""

    name: str
    module: ModuleType
    options: ConfigDict
    is_users: bool

    @property
    def needs(self) -> set[str]:
        return set(getattr(self.module, "NEEDS", ("outputs",)))

    @property
    def audits_only(self) -> bool:
        return getattr(self.module, "AUDITS_ONLY", False)

    @property
    def sees_model(self) -> bool:
        return bool(self.needs & {"outputs", "top_class", "learner"})

    @property
    def is_blind(self) -> bool:
        return "covariates" in self.needs and not self.sees_model

    @property
    def is_fitted(self) -> bool:
        """Whether it has seen the fitting half, so that only the scoring half may judge it."""
        return bool(self.needs & {"fitting_half", "population", "learner"})

    def missing(self, parts: Mapping[str, Any]) -> list[str]:
        """Those of its needs that ``parts`` does not meet. A contrast brings its own halves."""
        return sorted(need for need in self.needs - {"fitting_half"} if NEEDS[need][0] not in parts)

    def score(self, parts: Mapping[str, Any]) -> np.ndarray | None:
        wanted = ["labels", "classes", *(part for need in self.needs for part in NEEDS[need])]
        evidence = Evidence(**{part: parts[part] for part in wanted})
        return self._call("score", len(parts["labels"]), evidence)

    def decide(self, scores: np.ndarray, cut: Cut) -> np.ndarray:
        if not hasattr(self.module, "decide"):
            return cut(scores)
        said = self._call("decide", len(scores), scores, cut)
        if said is None or said.min() < 0 or said.max() > 1:
            raise InputError(f"decide() of the attack '{self.name}' must give chances, 0 to 1.")
        return said

    def _call(self, function: str, rows: int, *arguments: Any) -> np.ndarray | None:
        what = f"{function}() of the attack '{self.name}'"
        try:
            given = getattr(self.module, function)(self.options, *arguments)
            values = None if given is None else np.asarray(given, np.float64)
        except Exception as error:
            if not self.is_users:
                raise
            raise InputError(f"{what} failed. {type(error).__name__}: {error}") from error
        if values is not None and values.shape != (rows,):
            raise InputError(f"{what} must give {rows:,} numbers, one a row, not {values.shape}.")
        if values is not None and (bad := np.count_nonzero(~np.isfinite(values))):
            raise InputError(f"{what} gave NaN or infinity for {bad:,} of {rows:,} rows.")
        return values


def load_attacks(config: ConfigDict, audit: bool) -> list[Attack]:
    """The built-in attacks and then the user's. ``config`` is the checked ``attacks`` section."""
    attacks = []
    for name in dict.fromkeys([*ORDER, *registry.built_in("attack")]):
        module = registry.load("attack", name)
        options = ConfigDict({key: config[key] for key in module.default_config()})
        attacks.append(Attack(name, module, options, False))
    for name, module in users_attacks(config).items():
        attacks.append(Attack(name, module, config.options[name], True))
    return [attack for attack in attacks if audit or not attack.audits_only]


def foremost(attacks: Iterable[Attack]) -> list[Attack]:
    """The first attack on the model alone, the first with references, and all of the user's."""
    first: dict[object, Attack] = {}
    for attack in attacks:
        if attack.is_users or (attack.sees_model and not attack.is_fitted):
            first.setdefault(
                attack.name if attack.is_users else "references" in attack.needs, attack
            )
    return list(first.values())


def read_only(parts: Mapping[str, Any]) -> dict[str, Any]:
    """Views that keep one attack from spoiling the evidence of the next."""
    return {
        name: np.broadcast_to(part, part.shape) if isinstance(part, np.ndarray) else part
        for name, part in parts.items()
    }


def score_contrasts(
    attacks: Sequence[Attack],
    evidence: Mapping[Contrast, Mapping[str, Any]],
    fitting: np.ndarray,
) -> dict[str, dict[Attack, np.ndarray]]:
    """By contrast and attack, a score for every row. Equal evidence is scored only once.

    Args:
      evidence: the parts of each contrast's `Evidence`, but for the halves.
      fitting: whether each row is in the fitting half.
    """
    done: dict[tuple[str, object], np.ndarray | None] = {}
    scores: dict[str, dict[Attack, np.ndarray]] = {}
    for contrast, parts in evidence.items():
        scores[contrast.name] = {}
        for attack in attacks:
            by_halves = "fitting_half" in attack.needs
            suits = contrast.name in getattr(attack.module, "CONTRASTS", CONTRASTS)
            if attack.missing(parts) or not suits or (by_halves and not contrast.has_halves):
                continue
            own = by_halves or "learner" in attack.needs
            key = (
                attack.name,
                contrast.name if own else "online" in attack.needs and parts["online"],
            )
            if key not in done and by_halves:
                done[key] = _cross_fit(attack, contrast, parts, fitting)
            elif key not in done:
                done[key] = attack.score(parts)
            if (values := done[key]) is not None:
                scores[contrast.name][attack] = values
    return scores


def _cross_fit(
    attack: Attack, contrast: Contrast, parts: Mapping[str, Any], fitting: np.ndarray
) -> np.ndarray | None:
    found = []
    for half in (contrast.scoring, contrast.fitting):
        members, others = np.zeros((2, len(fitting)), bool)
        members[half.rows], others[half.rows] = half.positive, ~half.positive
        values = attack.score({**parts, "known_members": members, "known_others": others})
        if values is None:
            return None
        found.append(values)
    return np.where(fitting, found[0], found[1])
