"""What users' programs are written against. A line here may gain an option, and never lose one."""

import inspect
import operator

import pytest

import jaxdgp

# Each name with its parameters. Those after the star are given by name, so their order is free.
PUBLIC = {
    "Classifier": "method overrides",
    "InputError": "",
    "Interrupted": "signal_number",
    "RunFailed": "",
    "audit": (
        "* labels member logits probs classes id domain split object group attributes "
        "reference_logits reference_probs reference_member attacks target_objects delta seed "
        "workdir true_class_probs predicted covariates random_split "
        "target loss reference_predicted reference_loss"
    ),
    "audit_model": (
        "model X y member * fit references domain group attributes seed workdir loss attacks"
    ),
    "get_config": "name overrides",
    "get_study_config": "name overrides",
    "load_model": "workdir * trust_code",
    "report": "workdir",
    "run_study": "config workdir * shard",
    "train": "config workdir",
    "attacks.Roc": "fpr tpr thresholds",
    "attacks.classifier_logits": "layers inputs",
    "attacks.entropy": "logits",
    "attacks.fit_classifier": (
        "key inputs labels mask * classes hidden steps batch_size learning_rate"
    ),
    "attacks.lira": "margins reference_margins reference_member",
    "attacks.lira_offline": "margins reference_margins reference_member",
    "attacks.margin": "logits labels",
    "attacks.modified_entropy": "logits labels",
    "attacks.one_run_epsilon": "canaries guesses correct * delta confidence",
    "attacks.rmia": "margins reference_margins reference_member population * offline a",
    "attacks.roc_curve": "scores member weights",
    "extend.Batch": "* inputs labels mask domains rows",
    "extend.Candidate": "* variables latest logits labels domains new_steps is_last state",
    "extend.Choice": "* keep variables state metrics",
    "extend.DataSpec": "* stored_shape image num_classes num_sources has_objects",
    "extend.Dataset": (
        "* inputs labels domains splits ids class_names sources targets objects groups "
        "attributes target_objects image encoding title public notes"
    ),
    "extend.Draw": "* sources table steps rows rng secret_rng",
    "extend.Evidence": "",
    "extend.ImageFormat": "* size mean std flip",
    "extend.Initial": "* model_params params state metrics notes",
    "extend.Loss": "value * metrics state",
    "extend.Pairing": "* sources epoch rng features",
    "extend.Phase": (
        "* loss name numbers init refresh sampler secret_batches gradient optimizer epochs "
        "steps batch_size select fit pooled trains rate_factor restart average"
    ),
    "extend.Sources": "* labels domains objects num_domains groups ids",
    "extend.Start": (
        "* model_params previous_params key secret sources inputs encoding steps rows"
    ),
    "extend.Step": "* forward model_params params state numbers key index epoch progress",
    "extend.force_path": "",
    "extend.independent_rows": "draw",
    "extend.matched_rows": "draw",
    "extend.random_table": "sources rng * replace",
    "extend.run_config": "dataset model method",
    "extend.study_config": "base methods",
    "losses.contrastive_loss": "features labels mask * temperature",
    "losses.coral_penalty": "features mask",
    "losses.cross_entropy": "logits labels mask axis",
    "losses.group_dro_loss": "risks log_weights mask * step_size",
    "losses.irm_penalty": "logits labels mask * split_batch",
    "losses.match_penalty": "outputs mask",
    "losses.mmd_penalty": "features mask * gammas",
    "losses.orthogonality_penalty": "heads",
    "losses.reverse_gradient": "x weight",
    "losses.vrex_penalty": "risks mask",
    "matching.match_ranks": "queries matches labels",
    "matching.nearest_matches": "queries candidates query_labels candidate_labels",
}


def test_nothing_becomes_public_by_accident():
    modules = ("attacks", "extend", "losses", "matching")
    exported = [
        f"{module}.{name}" for module in modules for name in getattr(jaxdgp, module).__all__
    ]
    assert {*jaxdgp.__all__, *exported} == set(PUBLIC)


@pytest.mark.parametrize("name", [name for name, parameters in PUBLIC.items() if parameters])
def test_old_calls_still_bind(name):
    positional, _, named = (part.split() for part in PUBLIC[name].partition("*"))
    signature = inspect.signature(operator.attrgetter(name)(jaxdgp))
    bound = signature.bind(*positional, **dict.fromkeys(named)).arguments
    assert list(bound)[: len(positional)] == positional
