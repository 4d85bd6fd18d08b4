"""OpenCLIP's own vectors, which ours are held to."""

import open_clip
import torch
from PIL import Image

from mmrbench.embedding.features import Features


def usual_loop(rows, name, weights, **options):
    model, _, transform = open_clip.create_model_and_transforms(name, str(weights), **options)
    pixels = torch.stack([transform(Image.open(images[0])) for images in rows["images"]])
    tokens = open_clip.get_tokenizer(name)(rows["question"].tolist())
    with torch.no_grad():
        text, image = model.eval().encode_text(tokens, True), model.encode_image(pixels, True)
    return Features(rows["dataset_idx"], text.numpy(), image.numpy())
