"""The docs' PyTorch loop. torch is too large for the test extra, so this runs only when named."""

import re
from pathlib import Path

import pytest
import torch

import streameval as se
from tests.test_training import LOGITS, PADDED, assert_same_report, of_real_rows


def test_the_validation_loop_of_the_docs_runs():
    page = (Path(__file__).parents[1] / "docs" / "library.md").read_text("utf-8")
    model = torch.nn.Embedding.from_pretrained(torch.tensor(LOGITS))
    loader = list(
        zip(torch.arange(200).view(5, 4, 10), torch.tensor(PADDED).view(5, 4, 10), strict=True)
    )
    names = {"se": se, "torch": torch, "model": model, "loader": loader, "epochs": 2}
    names |= {"num_classes": 12, "train_one_epoch": id}
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], names)
    assert_same_report(names["val"], of_real_rows())
    loss = torch.nn.functional.cross_entropy(torch.tensor(LOGITS), torch.tensor(PADDED))
    assert names["val"].log_loss() == pytest.approx(loss.item())
