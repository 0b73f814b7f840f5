import pickle
import warnings

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from facesieve.classifiers.ensembles import BoostedVote, MedianVote, Vote
from facesieve.classifiers.scorer import Linear
from facesieve.classifiers.tables import Tables
from facesieve.model.file import read_part, write_part
from facesieve.training.growth import fit_part, grow, grow_component
from facesieve.training.learners import SVM, AdaBoost, Bagging, BandPass, Ridge, SNoW, rowley_regions
from facesieve.training.learners.snow import WinnowRule, winnow
from facesieve.training.reduction import select_terms

REGIONS = [np.arange(start, start + 4) for start in (0, 4, 8)]
CLASSIFIERS = [
    *(SVM(kernel) for kernel in ("linear", "quadratic", "cubic", "gaussian")),
    Ridge(),
    Ridge(adapt_from=100),
    SNoW(levels=8),
    BandPass(),
    Bagging(Ridge()),
    Bagging(SVM(), 3, REGIONS),
    AdaBoost(SNoW(levels=8), 5),
    AdaBoost(SVM(), 3),
    AdaBoost(Ridge(), regions=REGIONS),
]


def blobs(rng, count=300, gap=0.25):
    is_object = np.arange(count) % 3 == 0
    return (rng.normal(0.4, 0.12, (count, 12)) + gap * is_object[:, None]).clip(0, 1), is_object


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=lambda c: type(c).__name__)
def test_the_contract(classifier, rng, tmp_path):
    x, is_object = blobs(rng)
    labels, classifier = np.where(is_object, "yes", "no"), clone(classifier)
    with pytest.raises(NotFittedError):
        classifier.predict(x)
    assert cross_val_score(make_pipeline(MinMaxScaler(), classifier), 100 * x, labels, cv=3).min() > 0.9
    assert classifier.fit(x, labels) is classifier
    scores = classifier.decision_function(x)
    assert ((scores > 0) == (classifier.predict(x) == "yes")).all()
    np.testing.assert_array_equal(clone(classifier).fit(x, labels).decision_function(x), scores)
    write_part(classifier.scorer_, tmp_path / "scorer")
    for copy in (pickle.loads(pickle.dumps(classifier)), read_part(tmp_path / "scorer")):
        np.testing.assert_array_equal(copy.decision_function(x), scores)

    lied_about = np.arange(len(x)) >= 120
    assert classifier.fit(x, is_object ^ lied_about, sample_weight=~lied_about).score(x, is_object) > 0.9
    for bad_x, bad_y, message in ((x, np.arange(len(x)) % 3, "binary"), (x * np.nan, labels, "NaN")):
        with pytest.raises(ValueError, match=message):
            clone(classifier).fit(bad_x, bad_y)
    with pytest.raises(ValueError, match="12"):
        classifier.decision_function(x[:, :5])


@pytest.mark.parametrize("origin", [0, 0.4])
@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        ("linear", {"kernel": "linear"}),
        ("quadratic", {"kernel": "poly", "degree": 2, "gamma": 1, "coef0": 1}),
        ("cubic", {"kernel": "poly", "degree": 3, "gamma": 1, "coef0": 1}),
        ("gaussian", {"kernel": "rbf", "gamma": 1 / 5}),
    ],
)
def test_each_frozen_form_equals_the_kernel_sum(rng, kernel, reference, origin):
    (x, is_object), unseen = blobs(rng, gap=0.1), rng.random((50, 12))
    svm = SVM(kernel, origin=origin).fit(x, is_object)
    assert svm.scorer_.kind == {"linear": "linear", "quadratic": "quadratic"}.get(kernel, "kernel-sum")
    expected = SVC(**reference).fit(x - origin, is_object).decision_function(unseen - origin)
    np.testing.assert_allclose(svm.decision_function(unseen), expected, atol=0.02)


def test_chunking_reaches_the_whole_sets_solution(rng):
    x, is_object = blobs(rng, 1500, gap=0.15)
    whole = SVM().fit(x, is_object).decision_function(x)
    warm = SVM(warm_start=True, chunk=60).fit(x[:300], is_object[:300])
    for svm in (SVM(chunk=60), warm):
        assert np.abs(svm.fit(x, is_object).decision_function(x) - whole).mean() < 0.1


def test_an_svm_says_so_if_it_has_not_converged(rng):
    x, is_object = blobs(rng, 1500, gap=0.1)
    with pytest.warns(ConvergenceWarning, match="after 2 steps"):
        SVM(chunk=4, max_iter=2).fit(x, is_object)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert SVM(chunk=4).fit(x, is_object).n_iter_ > 40


def test_terms_are_ranked_in_the_kernels_space(rng):
    x, is_object = blobs(rng, gap=0.1)
    svm = SVM().fit(x, is_object)
    i, j = np.triu_indices(12)
    mapped = np.hstack([x[:, i] * x[:, j] * np.where(i == j, 1, np.sqrt(2)), np.sqrt(2) * x])
    w = svm.dual_coef_ @ mapped[svm.support_]
    signed, absolute = np.sign(svm.dual_coef_) @ mapped[svm.support_], np.abs(mapped[svm.support_]).sum(0)
    for ranking, importance in (("plain", w), ("weighted", w * signed), ("magnitude", w * absolute)):
        for count in (7, 90):
            kept = np.argsort(-np.abs(importance))[:count]
            actual = select_terms(svm, x, count, ranking).decision_function(x)
            np.testing.assert_allclose(actual, mapped[:, kept] @ w[kept] + svm.scorer_.bias, atol=1e-3)
    np.testing.assert_allclose(actual, svm.decision_function(x), atol=1e-3)


def test_ridge_and_its_adaptive_penalty(rng):
    (x, is_object), weights = blobs(rng), rng.random(300)
    expected = linear_model.Ridge(3).fit(x, 2 * is_object - 1, weights).predict(x)
    np.testing.assert_allclose(Ridge(3).fit(x, is_object, weights).decision_function(x), expected, atol=1e-4)
    once, thrice = (Ridge(3, adapt_from=300).fit(np.tile(x, (n, 1)), np.tile(is_object, n)) for n in (1, 3))
    np.testing.assert_allclose(once.decision_function(x), thrice.decision_function(x), atol=1e-4)


def test_winnow_and_its_tables(rng):
    active, is_object = rng.integers(4, size=(60, 7), dtype=np.uint8), rng.random(60) < 0.5
    units, expected = np.ones((7, 4, 2), np.float32), np.ones((7, 4, 2))
    winnow(active, is_object, np.arange(60), WinnowRule(promotion=1.3, demotion=0.6, margin=0.11), units)
    for levels, label in zip(active, is_object.astype(int), strict=True):
        if expected[range(7), levels, label].mean() <= 1.11:
            expected[range(7), levels, label] *= 1.3
        if expected[range(7), levels, 1 - label].mean() >= 0.89:
            expected[range(7), levels, 1 - label] *= 0.6
    np.testing.assert_allclose(units, expected, rtol=1e-5)
    scores = Tables(units[..., 1], 2).decision_function((active + 0.5) / 4)
    np.testing.assert_allclose(scores, units[range(7), active, 1].sum(1) + 2, rtol=1e-5)


@pytest.mark.parametrize("classifier", [SNoW(levels=8), BandPass()])
def test_tuning_functions_learn_what_ridge_cannot(classifier, rng):
    is_object = np.arange(600) % 2 == 0
    x = np.where(is_object[:, None], rng.normal(0.5, 0.06, (600, 12)), rng.random((600, 12)))
    assert cross_val_score(classifier, x, is_object).mean() > 0.97
    assert cross_val_score(Ridge(), x, is_object).mean() < 0.7


@pytest.mark.parametrize("kind", [Bagging, AdaBoost])
def test_regions_are_selected_best_first_without_replacement(kind, rng):
    x, is_object = blobs(rng, 900, gap=0)
    x += is_object[:, None] * np.repeat([0.06, 0.2, 0.12], 4)
    members = kind(Ridge(), 9, REGIONS).fit(x, is_object).scorer_.members
    assert [int(member.indices[0]) for member in members] == [4, 8, 0]


def test_adaboost_weighs_members_by_their_error(rng):
    x, is_object = blobs(rng, gap=0.08)
    vote, weights = AdaBoost(Ridge(), 3, REGIONS).fit(x, is_object).scorer_, np.ones(300) / 300
    for member, say in zip(vote.members, vote.weights, strict=True):
        wrong = (member.decision_function(x) > 0) != is_object
        error = weights[wrong].sum()
        assert say == pytest.approx(np.log((1 - error) / error) / 2, rel=1e-4)
        weights = weights / np.where(wrong, 2 * error, 2 * (1 - error))


def test_rowleys_regions():
    shapes = [(len(set(region // 20)), len(set(region % 20))) for region in rowley_regions()]
    assert shapes == [(10, 10)] * 4 + [(5, 5)] * 16 + [(5, 20)] * 6


def test_snow_equals_a_plain_network_of_sparse_features(rng):
    """As Roth et al. describe it: a feature for each input and level, and a Winnow unit for each class."""
    x, is_object = blobs(rng, gap=0.1)
    active = [[(i, min(int(value * 8), 7)) for i, value in enumerate(row)] for row in x]
    units, order = {False: {}, True: {}}, np.random.default_rng(5)

    def activation(label, features):
        return np.mean([units[label].get(feature, 1) for feature in features])

    for _ in range(3):
        order.random()  # `SNoW` draws one number here, for its weighted sampling.
        for n in order.permutation(len(x)):
            for label, weights in units.items():
                if label == is_object[n] and activation(label, active[n]) <= 1.105:
                    weights |= {feature: weights.get(feature, 1) * 1.2 for feature in active[n]}
                elif label != is_object[n] and activation(label, active[n]) >= 0.895:
                    weights |= {feature: weights.get(feature, 1) * 0.8 for feature in active[n]}
    snow = SNoW(levels=8, promotion=1.2, demotion=0.8, margin=0.105, epochs=3, random_state=5).fit(x, is_object)
    expected = [activation(True, features) - activation(False, features) for features in active]
    np.testing.assert_allclose(snow.decision_function(x), expected, atol=1e-4)


def test_ensembles_of_ridge_agree_with_scikit_learn(rng):
    (x, is_object), (unseen, _) = blobs(rng, 600, gap=0.08), blobs(rng, 2000, gap=0.08)
    # scikit-learn's AdaBoost has weights that sum to 1, which makes a penalty 600 times as strong.
    boosted = AdaBoostClassifier(linear_model.RidgeClassifier(30 / 600), n_estimators=4).fit(x, is_object)
    ours = AdaBoost(Ridge(30), 4).fit(x, is_object)
    np.testing.assert_allclose(2 * ours.scorer_.weights, boosted.estimator_weights_, atol=1e-3)
    assert (ours.predict(unseen) == boosted.predict(unseen)).mean() > 0.999
    bagged = BaggingClassifier(linear_model.RidgeClassifier(1), 49, random_state=0).fit(x, is_object)
    assert (Bagging(Ridge(1), 49).fit(x, is_object).predict(unseen) == bagged.predict(unseen)).mean() > 0.98


@pytest.mark.parametrize("weights", [[1, 1, 1], [1, 1, 1, 1], [2.3, 0.4, 1.1, 0.9, 0.2]])
def test_a_median_decides_as_the_vote_does_and_has_no_ties(rng, weights):
    members = tuple(Linear(np.float32(rng.normal(1, 0.5, 6)), 0) for _ in weights)
    x = rng.normal(size=(1000, 6))
    kinds = Vote, MedianVote, BoostedVote
    votes, medians, boosted = (kind(members, np.float32(weights)).decision_function(x) for kind in kinds)
    np.testing.assert_allclose(boosted, votes + medians, atol=1e-5)
    np.testing.assert_array_equal(boosted > 0, votes > 0)
    np.testing.assert_array_equal(medians > 0, votes > 0)
    assert (votes == 1).sum() > 200
    assert len(set(medians)) == 1000


@pytest.mark.parametrize("wide", [True, False])
def test_a_part_grows_along_the_pattern_that_tells_objects_apart(rng, wide):
    objects, background = rng.integers(256, size=(2, 150, 25, 25), dtype=np.uint8)
    objects[:, 11:14, 5:20] = 0.4 * objects[:, 11:14, 5:20] + 0.6 * rng.integers(256, size=(3, 15))
    objects, seeds = objects if wide else objects.transpose(0, 2, 1), np.array([[12, 12]])
    grown = grow_component(objects, seeds, background, largest=(21, 21))
    along, across = grown.size if wide else grown.size[::-1]
    assert along > across
    assert grown.bounds[-1] == fit_part(objects, seeds, background, grown.extent)[1] < grown.bounds[0] / 2


def test_growth_leaps_over_a_rise_in_the_bound():
    def rho(extent):
        return 100 if extent == (1, 1, 1, 1) else 200 if min(extent) < 3 else np.abs(np.subtract(extent, 5)).sum()

    assert grow(rho, (40, 40), 1, max_leap=0).size == (3, 3)
    assert grow(rho, (40, 40), 1).size == (11, 11)
    assert grow(rho, (6, 40), 1).size == (3, 3)
