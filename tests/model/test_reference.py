"""The NumPy reference against transformers, on the random checkpoints that it can load."""

import numpy as np
import pytest
import reference
import torch
import transformers
from workshop import random_ids


@pytest.mark.parametrize("name", ["llama", "llama3-odd-f16", "granite", "granite-odd-f32"])
def test_the_reference_matches_transformers(workshop, name):
    folder, ids = workshop.checkpoint(name), random_ids(300)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, experts_implementation="eager"
    )
    with torch.no_grad():
        want = theirs(torch.tensor(ids)[None]).logits[0].numpy()
    np.testing.assert_allclose(reference.forward(folder, ids)[0], want, rtol=0, atol=2e-4)
