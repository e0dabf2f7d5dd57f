"""Writes fixtures/oracles/distilgpt2.json: what PyTorch makes of distilgpt2 in gguf's q8_0, on one window of a text.

    python tests/oracles/distilgpt2.py
"""

import json
from pathlib import Path

import gguf
import torch
import transformers

ROOT = Path(__file__).parents[2]
NAME, WINDOW = "distilbert/distilgpt2", 512

torch.set_grad_enabled(False)
model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).eval()
text = " ".join((ROOT / "LICENSE-APACHE").read_text().split())
tokens = torch.tensor(transformers.AutoTokenizer.from_pretrained(NAME)(text)["input_ids"][:WINDOW])


def log_probabilities() -> torch.Tensor:
    return model(tokens[None]).logits[0, WINDOW // 2:-1].double().log_softmax(-1)


def in_q8_0(rows: torch.Tensor) -> torch.Tensor:
    kind = gguf.GGMLQuantizationType.Q8_0
    return torch.from_numpy(gguf.dequantize(gguf.quantize(rows.contiguous().numpy(), kind), kind))


reference = log_probabilities()
products = [own for own in model.modules() if isinstance(own, transformers.Conv1D)]
for product in products:
    product.weight.copy_(in_q8_0(product.weight.T).T)
for table in [model.transformer.wte, model.transformer.wpe]:
    table.weight.copy_(in_q8_0(table.weight))
quantised = log_probabilities()
for product in [*products, model.lm_head]:
    product.register_forward_pre_hook(lambda _, inputs: in_q8_0(inputs[0]))
rounded = log_probabilities()

kl, rounded_kl = ((reference.exp() * (reference - own)).sum(-1) for own in [quantised, rounded])
perplexity, reference_perplexity = (
    torch.nn.functional.nll_loss(own, tokens[WINDOW // 2 + 1:]).exp().item() for own in [quantised, reference])
figures = dict(kl_mean=kl.mean().item(), kl_p99=kl.quantile(0.99).item(), perplexity=perplexity, reference_perplexity=reference_perplexity)
config = {key: getattr(model.config, key) for key in ["model_type", "vocab_size", "n_positions", "n_embd", "n_layer", "n_head"]}
record = dict(config=config, figures=figures, rounded_kl_mean=rounded_kl.mean().item(), tokens=tokens.tolist())
(ROOT / "fixtures/oracles/distilgpt2.json").write_text(json.dumps(record, separators=(",", ":")) + "\n")
