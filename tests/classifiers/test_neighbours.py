import numpy as np
import pytest
from scipy.special import expit

from facesieve.classifiers.neighbours import Neighbours
from facesieve.geometry import from_centres
from facesieve.scan.stage import Candidates

STAGE = Neighbours(bonus=2, even_score=1, channels=4)


def plain_scores(middles, heights, scores):
    x, y = (np.abs(np.subtract.outer(values, values)) / heights for values in middles.T)
    fades = [np.maximum(1 - fraction**2, 0) for fraction in (x / 30, y / 2, np.log(heights[:, None] / heights) / 0.7)]
    probabilities = np.where(expit(scores - 1) < 0.05, 0, expit(scores - 1))
    return scores + 2 * (np.prod(fades, 0) * (np.maximum(x, y) > 0.6) * probabilities).max(1, initial=0)


@pytest.mark.parametrize("count", [0, 1, 200])
@pytest.mark.parametrize("is_sideways", [False, True])
def test_scores_follow_the_plain_formula(rng, count, is_sideways):
    middles, heights, scores = rng.uniform(0, 2000, (count, 2)), rng.uniform(20, 80, count), rng.normal(0, 3, count)
    boxes = from_centres(middles[:, ::-1] if is_sideways else middles, heights[:, None] * (0.8, 1))
    found = STAGE.run(None, Candidates.of(boxes, scores, rolls=is_sideways * np.pi / 2), -2.0)
    expected = plain_scores(middles, heights, scores)
    np.testing.assert_allclose(found.scores, expected[expected >= -2], atol=1e-3)
    np.testing.assert_allclose(found.boxes, boxes[expected >= -2], atol=1e-3)
