"""Prints fixtures/oracles/networks/variants.jsonl: what the transformers library makes of configs.

A config with a context is run on that many tokens. Its products are counted by torch, and its
attention by the weights that are not zero. The others are only built, on the meta device.
With a folder as its argument, it also saves there the checkpoint of each model that it runs.
"""

import json
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

DECODERS = {"llama": "Llama", "mistral": "Mistral", "mixtral": "Mixtral", "qwen2": "Qwen2",
            "qwen3": "Qwen3", "gemma2": "Gemma2", "phi3": "Phi3"}
USUAL = {**{kind: stem + "ForCausalLM" for kind, stem in DECODERS.items()},
         "gpt2": "GPT2LMHeadModel", "bert": "BertForMaskedLM", "vit": "ViTForImageClassification"}
SMALL = dict(hidden_size=64, intermediate_size=96, num_hidden_layers=3, num_attention_heads=4)
SLIDES = ["full_attention", "sliding_attention", "sliding_attention"]


def variants():
    for kind in USUAL:
        yield kind, None, {}
    for kind, stem in DECODERS.items():
        yield kind, None, dict(num_attention_heads=64 if kind != "phi3" else 48)
        small = dict(SMALL, vocab_size=100, num_key_value_heads=2, pad_token_id=0)
        yield kind, 12, dict(small, head_dim=24, tie_word_embeddings=kind != "gemma2")
        yield kind, 12, dict(small, architectures=[stem + "Model"])
        yield kind, 12, dict(small, architectures=[stem + "ForSequenceClassification"], num_labels=5)
        # Past the default window of those types that have one.
        yield kind, 4100, dict(small, num_attention_heads=1, num_key_value_heads=1)
        if kind != "llama":
            yield kind, 12, dict(small, sliding_window=5)
    small = dict(SMALL, vocab_size=100, num_key_value_heads=2)
    for kind in ["qwen2", "qwen3"]:
        sliding = dict(small, use_sliding_window=True, sliding_window=5)
        yield kind, 12, dict(sliding, max_window_layers=1)
        yield kind, 12, dict(sliding, max_window_layers=0)
        yield kind, 12, dict(sliding, num_hidden_layers=30)
        yield kind, 12, dict(sliding, layer_types=SLIDES)
        yield kind, 12, dict(small, num_key_value_heads=None)
    for kind in ["llama", "qwen3", "gemma2"]:
        yield kind, 12, dict(small, attention_bias=True)
    yield "llama", 12, dict(small, mlp_bias=True, hidden_act="gelu", head_dim=None)
    yield "mistral", 4100, dict(small, num_attention_heads=2, sliding_window=None)
    yield "mistral", 12, dict(small, sliding_window=5, layer_types=SLIDES, head_dim=16)
    yield "gemma2", 12, dict(small, sliding_window=5, layer_types=SLIDES)
    yield "mixtral", 12, dict(small, num_local_experts=5, num_experts_per_tok=3)
    yield "mixtral", 1, dict(small, num_experts=4, num_experts_per_tok=1)
    gpt2 = dict(n_embd=64, n_layer=3, n_head=4, n_positions=20, vocab_size=100)
    yield "gpt2", 12, dict(gpt2, n_inner=80, tie_word_embeddings=False)
    yield "gpt2", 12, dict(gpt2, architectures=["GPT2Model"], activation_function="relu")
    yield "gpt2", 12, dict(gpt2, architectures=["GPT2ForSequenceClassification"])
    yield "gpt2", 12, dict(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, vocab_size=9)
    bert = dict(SMALL, vocab_size=100, max_position_embeddings=20, type_vocab_size=3)
    for head in ["Model", "ForMaskedLM", "ForPreTraining", "ForQuestionAnswering"]:
        yield "bert", 12, dict(bert, architectures=["Bert" + head])
    for head in ["Sequence", "Token"]:
        labels = {"0": "a", "1": "b", "2": "c"}
        yield "bert", 12, dict(bert, architectures=[f"BertFor{head}Classification"], id2label=labels)
    vit = dict(SMALL, image_size=32, patch_size=8)
    yield "vit", 17, dict(vit, qkv_bias=False, num_channels=1, num_labels=7)
    yield "vit", 17, dict(vit, architectures=["ViTModel"], pooler_output_size=10, head_dim=24)
    yield "vit", 25, dict(vit, image_size=[35, 24], patch_size=[8, 4])


def count(keys, context, folder):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "config.json").write_text(json.dumps(keys))
        config = transformers.AutoConfig.from_pretrained(scratch)
    config._attn_implementation = config._experts_implementation = "eager"
    name = keys["architectures"][0]
    if config.model_type == "ministral":
        name = name.replace("Mistral", "Ministral")
    with torch.device("cpu" if context else "meta"):
        model = getattr(transformers, name)(config).eval()
    counts = {"params": sum(tensor.numel() for tensor in model.parameters())}
    if not context:
        return counts
    if config.model_type == "vit":
        sides = config.image_size
        inputs = torch.rand(1, config.num_channels, *([sides] * 2 if isinstance(sides, int) else sides))
    else:
        inputs = torch.randint(1, config.vocab_size, (1, context))
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        weights = model(inputs, output_attentions=True).attentions
    flops = {str(op): total for op, total in counter.get_flop_counts()["Global"].items()}
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    if folder:
        model.save_pretrained(folder)
    # Attention's products, and the rotary angles, are the batched ones.
    return dict(counts, context=context,
                product_flops=sum(total for op, total in flops.items() if op != "aten.bmm"),
                attention_flops=4 * width * sum(int(layer.count_nonzero()) for layer in weights))


print(f"# From transformers {transformers.__version__} and torch {torch.__version__}, "
      "by tests/oracles/variants.py.")
for number, (kind, context, keys) in enumerate(variants()):
    keys = {"model_type": kind, "architectures": [USUAL[kind]], **keys}
    folder = len(sys.argv) > 1 and Path(sys.argv[1], f"{number}-{kind}")
    print(json.dumps({**count(keys, context, folder), "config": keys}))
