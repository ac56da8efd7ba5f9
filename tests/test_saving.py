"""The saved format: old files open, both engines agree, and damage is caught."""

import enum
import json
import os
import pickle
import random
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.evaluators.loading import from_bytes
from tests.comparisons import exact_delong, standard_error

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"

# What the fixtures were made from. They stand for users' files, so they are never made again.
LABELS = ["spam" if i * 7 % 3 else "ham" for i in range(40)]
SCORES = [(i * 37 % 41 + 12 * (label == "spam")) / 53 for i, label in enumerate(LABELS)]
WEIGHTS = [1 + i % 4 / 2 for i in range(40)]
WINDOWS = {
    "plain": (None, lambda age: 1),
    "last": (se.Last(30), lambda age: age < 30),
    "sliding": (se.Sliding("20s", step="5s"), lambda age: age < 20),
    "decay": (se.Decay("10s"), lambda age: 0.5 ** (age / 10)),
}
KINDS = [
    f"{task}-{window}" for task in ("binary", "multiclass", "multilabel") for window in WINDOWS
]
KINDS += ["coarse-plain", "segmented-sliding"]


def made(kind):
    task, window = kind.split("-")
    settings = {"window": WINDOWS[window][0], "max_bins": 8 if task == "coarse" else 100}
    if task == "multiclass":
        evaluator = se.MulticlassEvaluator(**settings)
    elif task == "multilabel":
        evaluator = se.MultilabelEvaluator(["spam", "ham"], threshold=[0.5, 0.7], **settings)
    else:
        evaluator = se.BinaryEvaluator(positive="spam", **settings)
    if task == "segmented":
        evaluator = se.Segmented(evaluator, by="shop", max_segments=2)
    for i, (label, score, weight) in enumerate(zip(LABELS, SCORES, WEIGHTS, strict=True)):
        evaluator.update(
            {label} if task == "multilabel" else label,
            {"spam": score, "ham": 1 - score} if task.startswith("multi") else score,
            weight=weight,
            time=i,
            **({"segment": {"shop": [None, "A", 3][i % 3]}} if task == "segmented" else {}),
        )
    return evaluator


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_of_format_1_opens_whole(kind):
    loaded = se.load(FORMAT_1 / f"{kind}.seval")
    assert repr(loaded) == repr(made(kind))
    spam = loaded["spam"] if kind.startswith("multi") else getattr(loaded, "overall", loaded)
    truths, held = [label == "spam" for label in LABELS], WINDOWS[kind.split("-")[1]][1]
    w = {"sample_weight": [weight * held(39 - i) for i, weight in enumerate(WEIGHTS)]}
    low, high = spam.bounds("roc_auc")
    assert low - 1e-12 <= sk.roc_auc_score(truths, SCORES, **w) <= high + 1e-12
    assert spam.f1() == pytest.approx(sk.f1_score(truths, [s > 0.5 for s in SCORES], **w))
    assert spam.log_loss() == pytest.approx(sk.log_loss(truths, SCORES, **w))


def crowded(size):
    """The first 4,000 are in a fixture, whose sketch had three quarters of them in one bin."""
    place = np.arange(size)
    truths = place * 7 % 10 < 3
    signal = place * 7919 % 4001 / 4001 + truths / 2
    first = np.where(place % 4 == 0, place % 4000 / 4000, 0.7 + signal / 1e7)
    return truths, first, signal + place * 31 % 101 / 400


def test_a_crowded_sketch_of_format_1_keeps_its_bounds_and_resolves_new_samples():
    duel, cases = se.load(FORMAT_1 / "crowded-comparison.seval"), crowded(80_000)
    for size, width in (4000, 1), (80_000, 0.12):
        duel.update_many(*(column[duel.n : size] for column in cases))
        truths, first, second = (column[:size] for column in cases)
        low, high = duel.baseline.bounds("roc_auc")
        assert low <= sk.roc_auc_score(truths, first) <= high < low + width
        error = standard_error(duel.diff("roc_auc"))
        assert error > 0.9 * exact_delong(truths, first, second)[1]
    assert duel.baseline.roc_auc() == pytest.approx(sk.roc_auc_score(truths, first), abs=0.04)


def test_a_pickle_of_format_1_opens_whole():
    evaluator, counts, sketch, window = pickle.loads((FORMAT_1 / "objects.pickle").read_bytes())
    assert evaluator.report().metrics == pytest.approx(made("binary-plain").report().metrics)
    assert (counts.tp, sketch.roc_auc(), window) == (1, 1, se.Sliding("20s", step="5s"))


@pytest.mark.slow
def test_both_engines_write_the_same_bytes(tmp_path):
    script = (
        "import sys; from tests.test_saving import KINDS, made\n"
        "for kind in KINDS: made(kind).save(f'{sys.argv[1]}/{kind}')"
    )
    other = {"STREAMEVAL_PURE_PYTHON": "1" if se.ENGINE == "compiled" else "0"}
    root = Path(__file__).parents[1]
    subprocess.run(
        [sys.executable, "-c", script, tmp_path], env=os.environ | other, cwd=root, check=True
    )
    for kind in KINDS:
        made(kind).save(tmp_path / "here")
        assert (tmp_path / "here").read_bytes() == (tmp_path / kind).read_bytes(), kind


def test_any_cut_and_any_changed_byte_is_caught():
    data = (FORMAT_1 / "coarse-plain.seval").read_bytes()
    for place in range(len(data)):
        with pytest.raises(se.SavedFileError, match="cut short"):
            from_bytes(data[:place], "a.seval")
        with pytest.raises(se.SavedFileError, match=r"a\.seval"):
            from_bytes(data[:place] + bytes([data[place] ^ 16]) + data[place + 1 :], "a.seval")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:8] + struct.pack("<I", 3) + data[12:], "format 3, from a newer"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: b"label,score\n", "not a saved"),
        (lambda data: pickle.dumps(se.BinaryEvaluator()), "not a saved"),
    ],
)
def test_what_is_not_a_sound_file_is_named(change, message, tmp_path):
    (tmp_path / "a").write_bytes(change((FORMAT_1 / "binary-plain.seval").read_bytes()))
    with pytest.raises(se.SavedFileError, match=message):
        se.load(tmp_path / "a")


def places(node):
    for key in node.keys() if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", [*KINDS, "today's"])
def test_fuzzed_contents_under_a_sound_checksum_are_refused_or_usable(kind, tmp_path):
    made("coarse-plain").save(tmp_path / "today's.seval")
    data = ((FORMAT_1 if kind in KINDS else tmp_path) / f"{kind}.seval").read_bytes()
    rng, refused = random.Random(kind), 0
    (size,) = struct.unpack_from("<Q", data, 12)
    for _ in range(60):
        dump, bins = json.loads(data[28:][:size]), bytearray(data[28 + size : -4])
        if bins and rng.random() < 0.3:
            bins[rng.randrange(len(bins))] = rng.randrange(256)
        else:
            node, key = rng.choice(list(places(dump)))
            node[key] = rng.choice([None, -1, 0, 3, 2**70, 1e308, 0.5, "x", [], {}, [[]], True])
        text = json.dumps(dump).encode()
        body = data[:12] + struct.pack("<QQ", len(text), len(bins)) + text + bins
        try:
            loaded = from_bytes(body + struct.pack("<I", zlib.crc32(body)), "a.seval")
        except se.SavedFileError:
            refused += 1
        else:
            json.dumps(loaded.copy().report().to_dict(), allow_nan=False)
    assert refused >= 20


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    made("binary-plain").save(tmp_path / "a.seval")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*a\.seval"):
        se.BinaryEvaluator().save(tmp_path / "a.seval")
    assert [path.name for path in tmp_path.iterdir()] == ["a.seval"]
    assert se.load(tmp_path / "a.seval").n == 40


class Pet(enum.Enum):
    CAT = 1


def test_names_keep_their_types_or_are_refused(tmp_path):
    evaluator = se.MulticlassEvaluator()
    evaluator.update_many([2, "3", True, "\udc80é"], y_pred=[2, 2, 2, 2])
    evaluator.save(tmp_path / "a")
    assert repr(se.load(tmp_path / "a").classes) == repr([True, 2, "3", "\udc80é"])
    evaluator.update(Pet.CAT, y_pred=2)
    with pytest.raises(se.InputError, match=r"Pet\.CAT"):
        evaluator.save(tmp_path / "a")
    assert pickle.loads(pickle.dumps(evaluator)).classes == evaluator.classes
