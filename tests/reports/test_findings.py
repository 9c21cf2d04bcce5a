from jaxdgp.reports.run.report import write_run_report
from jaxdgp.reports.shared.findings import attributes, loss_attack
from jaxdgp.reports.study.contests import against_baseline
from jaxdgp.reports.study.findings import findings
from jaxdgp.results.metrics import ACCURACY, Metric
from jaxdgp.results.statistics.verdicts import judge


def candidates(metric=ACCURACY, **values):
    return [{"method": method, "values": {metric: value}} for method, value in values.items()]


def said(study):
    means = study.means.headline
    return " ".join(map(" ".join, [*findings(study), *loss_attack(means), *attributes(means)]))


def test_a_clear_lead_is_named(make_study):
    text = said(make_study(candidates(erm=0.8, irm=[0.69, 0.7, 0.71], csd=[0.9, 0.89, 0.91])))
    assert "CSD generalises best." in text
    assert "from 70.0% for IRM to 90.0% for CSD" in text
    assert "Below ERM beyond the noise: IRM." in text


def test_a_lead_within_the_noise_is_not(make_study):
    text = said(
        make_study(candidates(erm=[0.5, 0.5, 0.51], irm=[0.8, 0.9, 0.85], csd=[0.9, 0.8, 0.88]))
    )
    assert "The seeds do not settle which method generalises best." in text
    assert "CSD leads, within the noise of IRM." in text


def test_pairing_finds_a_small_lead_that_every_seed_repeats(make_study):
    study = make_study(candidates(erm=[0.6, 0.7, 0.8], irm=[0.620, 0.721, 0.819]))
    assert "IRM generalises best." in said(study)


def test_one_seed_names_no_winner(make_study):
    text = said(make_study(candidates(erm=0.2, irm=0.9), seeds=1))
    assert "One seed cannot say which method generalises best." in text
    assert "beyond the noise: IRM" not in text


def test_lower_leakage_wins(make_study):
    assert "IRM leaks least" in said(make_study(candidates("mi/iid/best/auc", erm=0.7, irm=0.6)))


def test_a_winner_must_stand_the_correction(make_study):
    # Each lead has a p-value of 0.035: enough for one test, and not for two.
    pair = {"erm": [0.8] * 3, "irm": [0.82, 0.83, 0.84]}
    assert "IRM generalises best" in said(make_study(candidates(**pair)))
    assert "IRM generalises best" not in said(make_study(candidates(**pair, csd=[0.8] * 3)))


def test_more_comparisons_ask_for_more_evidence(make_study):
    pair = {"erm": [0.8, 0.8, 0.8], "irm": [0.82, 0.83, 0.84]}
    level = {method: [0.81, 0.79, 0.8] for method in ("csd", "coral", "mmd")}
    alone = judge(against_baseline(make_study(candidates(**pair)), ACCURACY))
    among = judge(against_baseline(make_study(candidates(**pair, **level)), ACCURACY))
    assert list(alone.values()) == ["higher"]
    assert set(among.values()) == {"open"}


def test_shift_and_memorisation_are_told_apart(make_study):
    shifted = said(make_study(candidates(erm=0.8)))
    assert "reflects shift more than memorisation" in shifted
    assert "Leakage is not measured" in shifted
    values = {"mi/iid/loss/accuracy": 0.66, "mi/shift/loss/accuracy": [0.49, 0.51, 0.52]}
    memorising = said(make_study([{"method": "erm", "values": values}]))
    assert "Shift alone is not shown to fool the attack." in memorising
    assert "detects memorisation" in memorising
    assert "There is a leak" in memorising


def test_a_leak_too_noisy_in_each_method_can_show_in_their_mean(make_study):
    study = make_study(candidates("mi/iid/loss/accuracy", erm=[0.521] * 3, irm=[0.521] * 3))
    assert "detects memorisation, on average over the methods." in said(study)
    assert "above chance by 2.1 points (0.1 to 4.1)." in said(study)


def test_one_seeds_mean_over_targets_has_an_interval(make_study):
    planned = [
        {"method": "erm", "target": t, "values": {ACCURACY: [x]}}
        for t, x in (("a", 0.6), ("b", 0.8))
    ]
    text = said(make_study(planned, seeds=1))
    assert "Target accuracy is 70.0% (68.0 to 72.0)" in text
    assert "reflects shift" in text


def test_an_attribute_that_the_label_gives_away_is_not_blamed_on_the_model(make_study):
    assert "The probabilities reveal `domain`" in said(make_study(candidates(erm=0.8)))
    study = make_study(candidates("ai/domain/baseline", erm=0.46))
    assert "not clearly more than the label" in said(study)


def test_a_sweep_names_settings_and_warns_against_tuning_on_them(make_study):
    swept = [
        {"method": "irm", "setting": f"method.w={w}", "values": {ACCURACY: 0.9 + w / 100}}
        for w in (1, 5)
    ]
    text = said(make_study([{"method": "erm"}, *swept]))
    assert "IRM (w=5) generalises best." in text
    assert "to tune on the target. Above ERM beyond the noise: IRM (w=1, 5)." in text


def test_variants_with_other_data_are_not_rivals(make_study):
    study = make_study(
        [
            {
                "method": method,
                "setting": f"data.rows={rows}",
                "overrides": {"data.rows": rows},
                "values": {ACCURACY: value},
            }
            for method, rows, value in [
                ("erm", 9, 0.5),
                ("irm", 9, 0.6),
                ("erm", 99, 0.9),
                ("irm", 99, 0.8),
            ]
        ]
    )
    assert "generalises best" not in said(study)
    assert "on the same data: IRM (rows=9) and ERM (rows=99)." in said(study)
    differences = [test.estimate.value for test in against_baseline(study, ACCURACY).values()]
    assert [round(value, 2) for value in differences] == [0.1, -0.1]


def test_seeds_are_paired_on_their_means_over_all_targets(make_study):
    scores = {"erm": ([0.5, 0.6, 0.7], [0.7, 0.8, 0.9]), "irm": ([0.6, 0.8, 0.1], [0.8, 1.0, 0.1])}
    planned = [
        {"method": method, "target": target, "values": {ACCURACY: values}}
        for method, each in scores.items()
        for target, values in zip("ab", each, strict=True)
    ]
    planned[-1]["status"] = {2: "failed"}
    (test,) = against_baseline(make_study(planned), ACCURACY).values()
    assert round(test.estimate.value, 6) == 0.15


def test_a_search_is_judged_on_its_selected_trials(make_study):
    def trial(method, number, validation, target):
        values = {"accuracy/val": validation, ACCURACY: target}
        return {"method": method, "trial": number, "values": values}

    study = make_study(
        [trial("erm", 0, 0.9, 0.7), trial("irm", 0, 0.9, 0.6), trial("irm", 1, 0.8, 0.95)]
    )
    assert "ERM generalises best." in said(study)


def test_logits_and_probabilities_are_judged_apart(make_study):
    values = {"ai/domain/accuracy": 1 / 3, "ai/domain/logit_accuracy": 0.6}
    sentences = said(make_study([{"method": "erm", "values": values}]))
    assert "The logits reveal `domain`" in sentences


def test_no_opening_singles_out_a_method_while_another_scores_higher(make_study):
    logits = {"erm": 1 / 3, "hybrid": 0.45, "csd": [(0.6, 0.2, 1.0)] * 3}
    plain = {"ai/domain/accuracy": 1 / 3}
    planned = candidates("ai/domain/logit_accuracy", **logits)
    study = make_study([each | {"values": each["values"] | plain} for each in planned])
    ((opening, detail),) = attributes(study.means)
    assert "at least 1 of 3" in opening
    assert "Hybrid" not in opening
    assert "beyond the noise for Hybrid" in detail


def test_with_references_the_best_attack_speaks_and_never_on_a_flagged_rate(make_study):
    best = {"mi/iid/best/tpr@0.01": [0.2] * 2 + [0.21], "mi/iid/best/auc": [0.45, 0.5, 0.55]}
    study = make_study([{"method": "erm", "values": best}])
    opening, detail = findings(study)[1]
    assert "finds 20.3%" in opening
    assert "beyond the noise for ERM" in detail
    page = write_run_report(study.finished[0].folder).read_text()
    assert "The best attack finds 20.0%" in page
    assert "beyond the noise" in page
    flagged = make_study(
        [{"method": "erm", "values": best | {"mi/iid/best/flagged@0.01": [0, 1, 0]}}]
    )
    assert "AUC of 50.0%" in findings(flagged)[1][0]
    assert "not shown to be above chance" in findings(flagged)[1][0]


def test_shift_is_shown_when_every_run_is_far_above_chance(make_study):
    planned = [
        {"method": method, "values": {"mi/shift/loss/accuracy": [0.63, 0.65]}}
        for method in ("erm", "irm", "csd", "mmd", "coral", "dann", "vrex")
    ]
    assert "above chance for all 7 methods" in said(make_study(planned, seeds=2))


def test_a_sure_lead_that_is_too_small_to_matter_wins_nothing(make_study):
    text = said(make_study(candidates(erm=[0.8, 0.7, 0.6], irm=[0.804, 0.7041, 0.6039])))
    assert "No single method generalises best." in text
    assert "IRM leads ERM by too little to matter." in text


def test_an_open_lead_comes_with_the_fleet_that_would_settle_it(make_study):
    # A gap of 2 with a deviation of 4: 16 pairs reach 2.13 points, and 32 reach 1.44.
    text = said(make_study(candidates(erm=[0.8] * 3, irm=[0.78, 0.82, 0.86])))
    assert "A fleet of about 64 would settle that" in text
    few = candidates(erm=[0.8] * 3, irm=[(value, 0.7, value + 0.1) for value in (0.81, 0.82, 0.83)])
    assert "No fleet would settle all of that" in said(make_study(few))


def test_a_flagged_rate_decides_no_comparison(make_study):
    found, flag = "mi/iid/best/tpr@0.01", "mi/iid/best/flagged@0.01"
    for flagged, verdict in ((0, "higher"), (1, "open")):
        planned = [
            {"method": method, "values": {found: rate, flag: [flagged] * 3}}
            for method, rate in (("erm", 0.05), ("irm", 0.3))
        ]
        assert [*judge(against_baseline(make_study(planned), Metric(found))).values()] == [verdict]
