"""The checks that a reviewer signs, from ``audit.json``."""

from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

from jaxdgp.reports import names
from jaxdgp.reports.audit.words import CONTRASTS
from jaxdgp.reports.render import text

PASSED, FAILED, NOT_POSSIBLE = "passed", "failed", "not possible"
_NO_MODEL = "Only the outputs were given. jaxdgp.audit_model takes the model itself."

Record = Mapping[str, Any]


class Outcome(NamedTuple):
    """Of one check. ``result`` is ``passed``, ``failed`` or ``not possible``."""

    result: str
    why: str


def outcomes(record: Record) -> dict[str, Outcome]:
    """By what a model that passes is like. No check passes on doubtful evidence."""
    misread, model = record.get("misread"), record.get("model")
    found = {
        "It holds no training record": _stored_rows(model),
        "No category or leaf rests on under ten records": _small_parts(model),
        "Its outputs were read rightly": (
            Outcome(FAILED, misread) if misread else Outcome(PASSED, "No sign of a misreading.")
        ),
        "The reference models are sound": _references(record["data"]),
    }
    attacked = {"Attacks cannot tell who was trained on": _membership(record)}
    for check, outcome in (attacked | dict(_queries(record))).items():
        if misread and outcome.result == PASSED:
            outcome = Outcome(NOT_POSSIBLE, "The outputs may have been misread.")
        found[check] = outcome
    return found


def _stored_rows(model: Record | None) -> Outcome:
    if not model:
        return Outcome(NOT_POSSIBLE, _NO_MODEL)
    if count := model["stored_rows"]:
        places = text.listing(model["holders"], 3)
        return Outcome(FAILED, f"It holds {text.count(count, 'record')}, in {places}.")
    if gaps := model["unsearched"]:
        return Outcome(NOT_POSSIBLE, f"None was found, but {text.listing(gaps, 3)}.")
    return Outcome(PASSED, "No array in it has a record, raw or as its steps transform them.")


def _small_parts(model: Record | None) -> Outcome:
    if not model:
        return Outcome(NOT_POSSIBLE, _NO_MODEL)
    counts = (
        f"Such categories: {model['rare_categories']:,}. Such leaves: {model['small_leaves']:,}."
    )
    if model["rare_categories"] or model["small_leaves"]:
        return Outcome(FAILED, f"{counts} Whoever has the file can read them.")
    if gaps := model["foreign"] or model["unsearched"]:
        why = f"Only scikit-learn's trees and encoders can be counted: {text.listing(gaps, 3)}."
        return Outcome(NOT_POSSIBLE, why)
    return Outcome(PASSED, "It has no such category, word or leaf.")


def _references(data: Record) -> Outcome:
    if data.get("references_biased"):
        return Outcome(FAILED, "They do not follow random halves of the rows: see the notes.")
    if data["records_ranked_by"] in ("margin", "correct"):
        return Outcome(NOT_POSSIBLE, "None could be used.")
    return Outcome(PASSED, f"{data['reference_models']:,} of them, with no sign of a fault.")


def _membership(record: Record) -> Outcome:
    verdict = record["verdict"]
    tests = [each for each in verdict["checks"] if each["kind"] != "query"]
    if not tests:
        return Outcome(NOT_POSSIBLE, "There are too few rows for a test.")
    fired = sorted(
        (t for t in tests if t["p_value"] <= verdict["level"]), key=itemgetter("p_value")
    )
    judged = verdict.get("contrast", "iid")
    if telling := [test for test in fired if test["contrast"] == judged]:
        return Outcome(FAILED, quote(telling[0]))
    if fired and verdict["kind"] == "memorisation_or_shift":
        return Outcome(NOT_POSSIBLE, f"{quote(fired[0])} That may be memorisation, or shift.")
    if all(test["contrast"] != judged for test in tests):
        return Outcome(NOT_POSSIBLE, "Members and non-members are not known to be comparable.")
    if _references(record["data"]).result != PASSED:
        return Outcome(NOT_POSSIBLE, "No test fired, but without sound references most leaks hide.")
    why = "No test on comparable records fired."
    if detectable := (verdict.get("exposure") or {}).get("detectable"):
        why += f" An AUC of {detectable:.0%} would most likely have been found."
    return Outcome(PASSED, why)


def _queries(record: Record) -> Iterator[tuple[str, Outcome]]:
    verdict, model = record["verdict"], record.get("model")
    found = {
        name: Outcome(NOT_POSSIBLE, why or "Too few members and non-members can be compared.")
        for name, why in (model["attributes"] if model else {}).items()
    }
    for test in verdict["checks"]:
        if test["kind"] == "query":
            fired = FAILED if verdict["contrast"] else NOT_POSSIBLE
            result = fired if test["p_value"] <= verdict["level"] else PASSED
            found[test["attack"]] = Outcome(result, quote(test))
    if not found:
        why = (
            "No attribute was tried: name the sensitive ones in attributes=."
            if model
            else _NO_MODEL
        )
        yield "Queries give no attribute away", Outcome(NOT_POSSIBLE, why)
    for name, outcome in found.items():
        yield f"Queries do not give '{name}' away", outcome


def quote(test: Record) -> str:
    """A query's test, or one of membership that fired, with its own figures."""
    name, value, chance = test["attack"], f"{test['value']:.1%}", f"{test['chance']:.1%}"
    p = "p < 0.0001" if test["p_value"] < 1e-4 else f"p = {test['p_value']:.2g}"
    if test["kind"] == "query":
        found = f"Trying each value of '{name}' names the true one for {value} of the members"
        return f"{found} and {chance} of the others ({p})."
    first, second = CONTRASTS[test["contrast"]][1:]
    if test["kind"] == "tail":
        found = f"Its surest guesses name {value} of {first} and {chance} of {second}"
    else:
        found = f"It ranks {first} above {second} {value} of the time, where guessing gives 50%"
    needs = names.needs(name)
    return f"The attack '{name}'{needs} raised the alarm ({p}). {found}."
