"""DETR, pretrained on COCO, fine-tuned for given times on the sets of training.py. It prints a Markdown table.

It needs `pip install transformers timm`, and downloads the weights. One run is scored at each of the times, from a
running mean of its weights. The times are of all the cores together, and leave out loading and scoring.
"""

import time

import numpy as np
import torch
from measuring import data_parser, decoded
from PIL import Image
from torch.optim.swa_utils import AveragedModel
from training import SETS, read_set
from transformers import DetrForObjectDetection

import facesieve
from facesieve.datasets import class_names
from facesieve.evaluation import average_precisions
from facesieve.geometry import centres, from_centres, sizes

WEIGHTS = "facebook/detr-resnet-50"
SIDE, BATCH = 320, 4  # DETR's own 800 pixels would leave it a sixth of the steps.
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def as_input(picture):
    pixels = np.asarray(picture.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32)
    return torch.from_numpy((pixels / 255 - MEAN) / DEVIATION).permute(2, 0, 1)


def augmented(example, picture, names, rng):
    """A random crop, which may pass the photo's edges, mirrored half of the time."""
    low, high = rng.uniform(-0.25, 0.15, 2), 1 - rng.uniform(-0.25, 0.15, 2)
    pixels = as_input(picture.crop((np.r_[low, high] * np.tile(picture.size, 2)).tolist()))
    boxes = example.boxes / ((example.width, example.height) * 2)
    boxes = ((boxes - np.tile(low, 2)) / np.tile(high - low, 2)).clip(0, 1)
    kept = (sizes(boxes) > 0.01).all(1) & ~example.ignored
    boxes = np.hstack([centres(boxes), sizes(boxes)])[kept]
    if rng.random() < 0.5:
        pixels, boxes[:, 0] = pixels.flip(2), 1 - boxes[:, 0]
    classes = torch.tensor([names.index(label) for label in example.labels[kept]], dtype=torch.long)
    return pixels, {"boxes": torch.from_numpy(boxes).float(), "class_labels": classes}


def fine_tuned(training, names, times):
    """The model at each of the times, with the number of images that it has seen."""
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    model = DetrForObjectDetection.from_pretrained(WEIGHTS, num_labels=len(names), ignore_mismatched_sizes=True).train()
    model.model.backbone.requires_grad_(False)  # So that it takes more steps in the time.
    head = list(model.class_labels_classifier.parameters())
    rest = [weight for weight in model.parameters() if weight.requires_grad and all(weight is not h for h in head)]
    optimiser = torch.optim.AdamW([{"params": head, "lr": 3e-3}, {"params": rest}], 3e-5, fused=True)
    mean = AveragedModel(model, avg_fn=lambda old, new, count: old.lerp(new, 5 / (int(count) + 5)))
    pictures = [Image.fromarray(example.image) for example in training]
    for picture in pictures:
        picture.thumbnail((2 * SIDE, 2 * SIDE))

    spent, step = 0.0, 0
    for limit in times:
        start = time.process_time()
        while spent + time.process_time() - start < limit:
            chosen = rng.integers(len(training), size=BATCH)
            pixels, labels = zip(*(augmented(training[i], pictures[i], names, rng) for i in chosen), strict=True)
            with torch.autocast("cpu", torch.bfloat16):
                model(torch.stack(pixels).contiguous(memory_format=torch.channels_last), labels=labels).loss.backward()
            torch.nn.utils.clip_grad_norm_([*head, *rest], 0.1)
            optimiser.step()
            optimiser.zero_grad()
            if (step := step + 1) % 10 == 0:
                mean.update_parameters(model)
        spent = limit
        yield mean.module.eval(), step * BATCH


@torch.no_grad()
def detect(model, names, example):
    with torch.autocast("cpu", torch.bfloat16):
        outputs = model(as_input(Image.fromarray(example.image))[None])
    confidence, classes = outputs.logits[0].float().softmax(1)[:, :-1].max(1)
    boxes = outputs.pred_boxes[0].float().numpy() * ((example.width, example.height) * 2)
    order = confidence.argsort(descending=True).numpy()
    corners = from_centres(boxes[:, :2], boxes[:, 2:]).astype(np.float32)
    return facesieve.Detections(corners, confidence.numpy(), labels=np.array(names)[classes.numpy()])[order]


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["raccoon", "fruit"])
    parser.add_argument("--times", nargs="+", type=float, required=True, help="CPU seconds")
    arguments = parser.parse_args()
    print("| Set | Training, CPU s | Images seen | mAP50 | Detecting, CPU ms |\n|---|--:|--:|--:|--:|")
    for name in arguments.sets:
        training, test = map(decoded, read_set(arguments.data, name))
        names, times = class_names(training), sorted(arguments.times)
        for limit, (model, seen) in zip(times, fine_tuned(training, names, times), strict=True):
            start = time.process_time()
            detections = [detect(model, names, example) for example in test]
            detecting = 1000 * (time.process_time() - start) / len(test)
            map50 = 100 * average_precisions(test, detections).map50
            print(f"| {name} | {limit:.0f} | {seen} | {map50:.1f} | {detecting:.0f} |", flush=True)
