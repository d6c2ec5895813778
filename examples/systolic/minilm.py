"""Embeds sentences with all-MiniLM-L6-v2 on the array, and compares it with float PyTorch.

usage: python minilm.py [SENTENCE...]
needs: torch and transformers
"""

import sys

import torch
from transformers import AutoModel, AutoTokenizer
from xsched_systolic_sim.pytorch import report

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["The urgent job goes first.", "A long batch job waits until the device is free again."]


def load(*sentences):
    """The model and its inputs."""
    tokenize = AutoTokenizer.from_pretrained(NAME)
    inputs = tokenize([*sentences] or SENTENCES, padding=True, truncation=True, return_tensors="pt")
    return AutoModel.from_pretrained(NAME).eval(), dict(inputs)


def embed(model, inputs):
    mask = inputs["attention_mask"][..., None]
    return (model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)


@torch.no_grad()
def main():
    model, inputs = load(*sys.argv[1:])
    with report() as ran:
        embeddings = embed(torch.compile(model, backend="systolic"), inputs)
    print(ran)
    similarity = torch.cosine_similarity(embeddings, embed(model, inputs)).min()
    print(f"cosine similarity: {similarity.item():.6f}")


if __name__ == "__main__":
    main()
