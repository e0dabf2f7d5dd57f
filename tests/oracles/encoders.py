"""Writes fixtures/oracles/encoders: tiny seeded encoders and classifiers, and what PyTorch makes of them.

    python tests/oracles/encoders.py

It needs transformers, timm and gguf.
"""

import json
import shutil
import string
from pathlib import Path
from typing import Any

import gguf
import timm
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

OUT = Path(__file__).parents[2] / "fixtures/oracles/encoders"
# The last is more than one task of queries, and has as many tokens as the models take.
LINES = [
    "a", "Roofs bound time.", "Bytes or flops?", "zig zag", "four bits, not eight", "Is it fast", "12 by 34", "naïve 世界",
    "the quick brown fox", "jumps over", "a lazy dog!", "x" * 20 + " " + "yz" * 15,
]
IMAGES = (12, 3, 18, 13)
LABELS = dict(id2label={str(at): f"class {at}" for at in range(7)})
BERT = dict(vocab_size=80, hidden_size=32, intermediate_size=40, num_hidden_layers=2, num_attention_heads=2, max_position_embeddings=52)
SMALL = BERT | dict(hidden_size=12, intermediate_size=8, num_attention_heads=3)
ROBERTA = SMALL | dict(max_position_embeddings=54, type_vocab_size=1, layer_norm_eps=1e-2)
DISTILBERT = dict(vocab_size=80, dim=12, hidden_dim=8, n_layers=2, n_heads=2, max_position_embeddings=52)
VIT = dict(hidden_size=32, intermediate_size=40, num_hidden_layers=1, num_attention_heads=2, image_size=IMAGES[2:], patch_size=[6, 6])
RESNET = dict(embedding_size=8, hidden_sizes=[16, 24], depths=[2, 1])
# The class, its config, and for a model without a classifier how its embedding is pooled.
CASES: dict[str, tuple[str, dict[str, Any], str | None]] = {
    "bert": ("BertModel", BERT, "mean"),
    "bert-first-token": ("BertModel", SMALL | dict(hidden_act="gelu_new"), "first_token"),
    "bert-masked": ("BertForMaskedLM", SMALL, "mean"),
    "bert-classifier": ("BertForSequenceClassification", SMALL | LABELS, None),
    "distilbert": ("DistilBertForMaskedLM", DISTILBERT | dict(activation="relu"), "mean"),
    "distilbert-classifier": ("DistilBertForSequenceClassification", DISTILBERT | LABELS, None),
    "roberta-classifier": ("RobertaForSequenceClassification", ROBERTA | LABELS, None),
    "xlm-roberta": ("XLMRobertaForMaskedLM", ROBERTA, "mean"),
    "vit": ("ViTForImageClassification", VIT | LABELS, None),
    "vit-embedding": ("ViTModel", VIT | dict(hidden_size=8, num_hidden_layers=2, patch_size=[4, 3], qkv_bias=False), "first_token"),
    "resnet": ("ResNetForImageClassification", RESNET | LABELS, None),
    "resnet-strided": ("ResNetModel", RESNET | dict(downsample_in_bottleneck=True, downsample_in_first_stage=True, hidden_act="silu"), "mean"),
    "resnet-basic": ("ResNetForImageClassification", RESNET | LABELS | dict(layer_type="basic", hidden_sizes=[8, 12]), None),
    "timm-resnet18": ("resnet18", dict(layers=[1, 2, 1, 1], channels=[4, 4, 6, 8]), None),
    "timm-resnet50": ("resnet50", dict(layers=[2, 1, 1, 1], channels=[4, 4, 4, 6]), None),
}


def write_inputs() -> tuple[list[list[int]], torch.Tensor]:
    letters = string.ascii_lowercase + "1234"
    tokens = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *".,?!", *letters, *(f"##{letter}" for letter in letters)]
    own = tokenizers.BertWordPieceTokenizer({token: at for at, token in enumerate(tokens)})
    own.save(str(OUT / "tokenizer.json"), pretty=False)
    (OUT / "lines.txt").write_text("\n".join(LINES) + "\n")
    torch.manual_seed(0)
    pixels = (torch.randn(IMAGES) + torch.randn(*IMAGES[:2], 1, 1)).bfloat16()
    save_file(dict(pixel_values=pixels), OUT / "images.safetensors")
    return [own.encode(line).ids for line in LINES], pixels.float()


def seeded(kind: str, keys: dict[str, Any]) -> Any:
    if kind.islower():
        model = timm.create_model(kind, num_classes=7, **keys)
    else:
        own = getattr(transformers, kind)
        model = own(own.config_class(**keys, attn_implementation="eager"))
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2.0)
        elif tensor.is_floating_point():
            is_gain = tensor.dim() == 1 and name.endswith("weight")
            tensor.normal_(1.0 if is_gain else 0.0, 0.2 if tensor.dim() == 1 else 1.2 / tensor[0].numel() ** 0.5)
    return model.eval()


def outputs(model: Any, pooling: str | None, texts: list[list[int]], pixels: torch.Tensor) -> torch.Tensor:
    if not isinstance(model, transformers.PreTrainedModel):
        return model(pixels)
    batches = [pixels] if model.main_input_name == "pixel_values" else [torch.tensor([text]) for text in texts]
    if pooling is None:
        return torch.cat([model(batch).logits for batch in batches])
    states = [model.base_model(batch).last_hidden_state for batch in batches]
    states = [own.flatten(2).transpose(1, 2) if own.dim() == 4 else own for own in states]
    return torch.cat([own.mean(1) if pooling == "mean" else own[:, 0] for own in states])


def save(model: Any, name: str, kind: str, keys: dict[str, Any]) -> None:
    folder = OUT / name
    folder.mkdir()
    if kind.islower():
        tensors, config = model.state_dict(), dict(architecture=kind, num_classes=7, global_pool="avg", model_args=keys)
    else:
        model.save_pretrained(folder)
        tensors, config = load_file(folder / "model.safetensors"), dict(model_type=model.config.model_type, architectures=[kind]) | keys
    if name == "bert-masked":
        tensors = {key.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): own for key, own in tensors.items()}
    save_file({key: own.bfloat16() if own.is_floating_point() else own for key, own in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config) + "\n")
    if name == "bert-first-token":
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text(json.dumps(dict(pooling_mode_cls_token=True, pooling_mode_mean_tokens=False)) + "\n")


def in_q4_0(rows: torch.Tensor) -> torch.Tensor:
    """A row ends in a block that is filled with zeros."""
    padded, kind = torch.nn.functional.pad(rows, (0, -rows.shape[1] % 32)), gguf.GGMLQuantizationType.Q4_0
    return torch.from_numpy(gguf.dequantize(gguf.quantize(padded.numpy(), kind), kind))[:, :rows.shape[1]]


def case(name: str, *inputs: Any) -> dict[str, Any]:
    kind, keys, pooling = CASES[name]
    model, seen = seeded(kind, keys), []
    head = [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1] if pooling is None else None
    if head is not None:
        # Random weights would give every input the same class.
        head.bias -= outputs(model, pooling, *inputs).mean(0)
    for tensor in model.state_dict().values():
        tensor.copy_(tensor.bfloat16())
    save(model, name, kind, keys)
    if head is not None:
        head.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    original, figures = outputs(model, pooling, *inputs), {}
    if head is not None:
        errors, signal = (torch.cat(seen) @ rows.T for rows in (in_q4_0(head.weight) - head.weight, head.weight))
        figures["head_output_error"] = (errors.square().sum() / signal.square().sum()).item()
    for key, tensor in model.named_parameters():
        if tensor.dim() > 1 and not key.endswith("cls_token"):
            rows = tensor[0] if tensor.dim() == 3 else tensor.flatten(1)
            # A plan leaves rows in bf16 that a block of 18 bytes would not shrink.
            tensor.copy_((in_q4_0(rows) if rows.shape[1] > 9 else rows).view_as(tensor))
    other = outputs(model, pooling, *inputs)
    cosines = torch.cosine_similarity(original.double(), other.double())
    agreement = (original.argmax(1) == other.argmax(1)).double().mean().item() if pooling is None else None
    figures |= dict(cosine_mean=cosines.mean().item(), cosine_min=cosines.min().item(), top1_agreement=agreement)
    is_text = getattr(model, "main_input_name", None) == "input_ids"
    return dict(name=name, is_text=is_text, output=pooling or "logits", q4_0=figures, outputs=original.double().numpy().round(5).tolist())


if __name__ == "__main__":
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir()
    torch.set_grad_enabled(False)
    inputs = write_inputs()
    (OUT / "outputs.jsonl").write_text("".join(json.dumps(case(name, *inputs), separators=(",", ":")) + "\n" for name in CASES))
