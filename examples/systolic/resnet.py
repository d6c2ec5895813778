"""Classifies an image with ResNet-50 on the array, and compares it with float PyTorch.

usage: python resnet.py [IMAGE]
needs: torch, transformers and pillow
"""

import sys

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import AutoModelForImageClassification
from xsched_systolic_sim.pytorch import report

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's


def load(path=None):
    """The model and its inputs. With no path, the image is of the Mandelbrot set."""
    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    image = Image.open(path) if path else Image.effect_mandelbrot((224, 224), (-2, -1, 1, 1), 30)
    pixels = (np.array(ImageOps.fit(image.convert("RGB"), (224, 224))) / 255 - MEAN) / DEVIATION
    return model, {"pixel_values": torch.tensor(pixels).float().permute(2, 0, 1)[None].contiguous()}


@torch.no_grad()
def main():
    model, inputs = load(*sys.argv[1:])
    with report() as ran:
        logits = torch.compile(model, backend="systolic")(**inputs).logits
    expected = model(**inputs).logits
    print(ran)
    for name, scores in (("array", logits), ("float", expected)):
        print(f"{name} says: {model.config.id2label[scores.argmax().item()]}")
    # The logits share a large offset, which would flatter the figure.
    similarity = torch.cosine_similarity(logits - logits.mean(), expected - expected.mean())
    print(f"cosine similarity: {similarity.item():.6f}")


if __name__ == "__main__":
    main()
