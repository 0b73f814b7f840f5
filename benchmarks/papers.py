"""The papers' systems: the cost of a window, `face-svm` against its exact scan, memory, and the renderer."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import command, data_parser, read, seconds
from PIL import Image
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import facesieve
from facesieve.classifiers.scorer import PatchClassifier
from facesieve.classifiers.window_stage import WindowStage
from facesieve.datasets.faces import read_cbcl
from facesieve.datasets.heads import read_heads
from facesieve.evaluation import evaluate
from facesieve.scan.windows import windows_in_strip
from facesieve.studies.heisele.setting import GRAY, pyramid_of
from facesieve.training.learners import SVM
from facesieve.training.reduction import pca, select_terms
from facesieve.training.window_learner import fit_patches, labelled


def window_costs(data, example):
    faces, others = read_cbcl(data, "train")
    patches, is_face = labelled(faces, others)
    features, reduced, svm = GRAY.transform(patches), pca(GRAY, patches, 20), SVM()
    theirs = SVC(kernel="poly", degree=2, gamma=1, coef0=1).fit(features, is_face)
    reference = seconds(lambda: theirs.decision_function(features)) / len(features)
    print("| Classifier | Microseconds a window | Against scikit-learn |\n|---|--:|--:|")
    print(f"| scikit-learn's `decision_function`, on ready features | {1e6 * reference:.1f} | |")
    classifiers = {
        "Exact scan, 283 pixels": fit_patches(GRAY, SVM(), faces, others),
        "The same, 20 PCA features": fit_patches(reduced, svm, faces, others),
    }
    terms = select_terms(svm, reduced.transform(patches), 100)
    classifiers["The same, 100 selected terms"] = PatchClassifier(reduced, terms)
    windows = len(windows_in_strip(pyramid_of(example).layout, 1, 0, 1))
    for name, classifier in classifiers.items():
        each = seconds(lambda c=classifier: WindowStage(c).run(pyramid_of(example), None, 0)) / windows
        print(f"| {name} | {1e6 * each:.2f} | {reference / each:.0f}x |")


def against_exact(cmu, *, accuracy):
    shipped = facesieve.load("face-svm")
    exact = replace(shipped, stages=shipped.stages[1:], stage_thresholds=shipped.stage_thresholds[:, 1:])
    detectors, sample = {"As shipped": shipped, "Its SVM alone, on every window": exact}, cmu[::10]
    print(f"| `face-svm` | Seconds for {len(sample)} CMU images | Peak memory at 3 megapixels |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(np.tile(cmu[0].image, (40, 40))[:1500, :2000]).save(photo := Path(folder, "photo.jpg"))
        for number, (name, detector) in enumerate(detectors.items()):
            detector.detect(sample[0].image[:100, :100])
            elapsed = seconds(lambda d=detector: [d.detect(example.image, threads=1) for example in sample], repeats=1)
            detector.save(model := Path(folder, f"{number}.model"))
            megabytes = command("detect", photo, "--model", model)[1]
            print(f"| {name} | {elapsed:.2f} | {megabytes:.0f} MB |")
    if accuracy:
        recall = evaluate(exact, cmu).recall_at
        print(f"\nThe SVM alone finds {recall[9]:.1%} at 9 false positives and {recall[75]:.1%} at 75.")


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--accuracy", action="store_true", help="also score the SVM alone on all CMU images; slow")
    arguments = parser.parse_args()
    images = read(arguments.data / "test/cmu")
    with threadpool_limits(1):
        window_costs(arguments.data, sorted(images, key=lambda example: example.image.size)[len(images) // 2])
        print()
        against_exact(images, accuracy=arguments.accuracy)
        heads = read_heads(arguments.data / "heads/heads.npz")
        print(f"\nThe renderer draws {500 / seconds(lambda: heads.render(500)):.0f} faces a second at 50x50.")
