"""The usual embedding loop, which benchmarks/embedding.py runs as a process of its own.

float32, batches of 64, images decoded in line, and CLIP's text padded to 77 tokens.

    embedding_baseline.py clip TABLE OUT DEVICE MODEL WEIGHTS
    embedding_baseline.py pretrained TABLE OUT DEVICE TEXT_MODEL TIMM_MODEL
    embedding_baseline.py siglip TABLE OUT DEVICE MODEL
    embedding_baseline.py seed MODEL FILE
"""

import sys

import numpy as np
import pandas as pd
import torch
from PIL import Image

BATCH_SIZE = 64


def clip(device: str, name: str, weights: str):
    import open_clip

    model, _, transform = open_clip.create_model_and_transforms(name, weights, device=device)
    tokenizer = open_clip.get_tokenizer(name)
    model.eval()
    return (
        lambda texts: model.encode_text(tokenizer(texts).to(device)),
        transform,
        model.encode_image,
    )


def pretrained(device: str, text_name: str, image_name: str):
    import timm
    from torchvision import transforms
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(text_name, model_max_length=256)
    text_model = AutoModel.from_pretrained(text_name).to(device)
    image_model = timm.create_model(image_name, pretrained=True, num_classes=0).eval().to(device)
    config = image_model.pretrained_cfg
    steps = [
        transforms.Resize(config["input_size"][1:], transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize(config["mean"], config["std"]),
    ]

    def encode_texts(texts):
        tokens = tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(device)
        return (text_model(**tokens).last_hidden_state * tokens.attention_mask[..., None]).sum(1)

    return encode_texts, transforms.Compose(steps), image_model


def siglip(device: str, name: str):
    from transformers import AutoModel, AutoProcessor

    model, processor = (
        AutoModel.from_pretrained(name).to(device),
        AutoProcessor.from_pretrained(name),
    )

    def encode_texts(texts):
        # SigLIP 2 was trained on lower case, and its processor leaves that to the caller.
        lower = [text.lower() for text in texts]
        tokens = processor(text=lower, padding="max_length", truncation=True, return_tensors="pt")
        return model.get_text_features(**tokens.to(device)).pooler_output

    return (
        encode_texts,
        lambda image: processor(images=image, return_tensors="pt").pixel_values[0],
        lambda pixels: model.get_image_features(pixel_values=pixels).pooler_output,
    )


@torch.no_grad()
def embed(encoders, table: str, out: str, device: str, *names: str) -> None:
    encode_texts, transform, encode_images = encoders(device, *names)
    rows, texts, images = pd.read_csv(table, keep_default_na=False), [], []
    for start in range(0, len(rows), BATCH_SIZE):
        batch = rows[start : start + BATCH_SIZE]
        texts.append(encode_texts(batch["question"].tolist()).cpu())
        pixels = [transform(Image.open(path).convert("RGB")) for path in batch["img_path"]]
        images.append(encode_images(torch.stack(pixels).to(device)).cpu())
    text, image = (torch.nn.functional.normalize(torch.cat(parts)) for parts in (texts, images))
    np.savez(out, text=text.numpy(), image=image.numpy())


def seed(name: str, file: str) -> None:
    import open_clip
    from safetensors.torch import save_file

    torch.manual_seed(0)
    save_file(open_clip.create_model(name).state_dict(), file)


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    if action == "seed":
        seed(*arguments)
    else:
        embed({"clip": clip, "pretrained": pretrained, "siglip": siglip}[action], *arguments)
