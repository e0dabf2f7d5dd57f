"""Prints fixtures/oracles/references.jsonl: small workloads with PyTorch's outputs, in f64."""

import json

import torch
import torch.nn.functional as F

torch.manual_seed(0)


def draw(*shape):
    """Quarters from -2 to 2, which print short and are exact in f32."""
    return torch.randint(-8, 9, shape, dtype=torch.float64) / 4


def show(op, keys, inputs, output):
    def value(of):
        return "x".join(map(str, of)) if isinstance(of, tuple) else of

    text = ",".join(f"{key}={value(of)}" for key, of in keys.items() if of is not None)
    output = [round(element, 9) for element in output.flatten().tolist()]
    line = [f"{op}:{text}", [one.flatten().tolist() for one in inputs], output]
    print(json.dumps(line, separators=(",", ":")))


def attention(batch, heads, kv_heads, q_len, kv_len, head_dim, v_dim, causal=0, window=None):
    keys = dict(locals())
    q = draw(batch, heads, q_len, head_dim)
    k, v = draw(batch, kv_heads, kv_len, head_dim), draw(batch, kv_heads, kv_len, v_dim)
    mask, diagonal = torch.ones(q_len, kv_len, dtype=torch.bool), kv_len - q_len
    if causal:
        mask = mask.tril(diagonal)
    if window:
        mask = mask.triu(diagonal - window + 1).tril(diagonal + window - 1)
    output = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
    show("attention", keys, [q, k, v], output)


def conv2d(batch, c_in, h, w, c_out, kernel, stride=1, pad=0, dilation=1, groups=1, bias=0):
    keys = dict(locals())
    x, filters = draw(batch, c_in, h, w), draw(c_out, c_in // groups, *kernel)
    biases = draw(c_out) if bias else None
    output = F.conv2d(x, filters, biases, stride, pad, dilation, groups)
    x, filters, output = (one.permute(0, 2, 3, 1) for one in (x, filters, output))
    show("conv2d", keys, [x, filters] + [biases] * bias, output)


print(f"# From torch {torch.__version__}, by tests/oracles/references.py: workload, inputs, output.")
attention(1, 1, 1, 3, 2, 4, 4)
attention(1, 2, 2, 3, 3, 2, 2, causal=1)
attention(1, 1, 1, 2, 5, 3, 2, causal=1)
attention(2, 4, 2, 1, 3, 2, 3)
attention(1, 2, 1, 3, 6, 2, 2, causal=1, window=3)
attention(1, 1, 1, 4, 6, 2, 2, window=2)
conv2d(1, 2, 3, 4, 3, (2, 2))
conv2d(2, 1, 5, 4, 2, (3, 3), stride=2, pad=1, bias=1)
conv2d(1, 4, 5, 4, 6, (2, 3), stride=(2, 1), pad=(0, 1), dilation=(1, 2), groups=2, bias=1)
conv2d(1, 3, 3, 3, 3, (3, 3), pad=1, groups=3)
conv2d(1, 2, 2, 3, 4, (1, 2), groups=2)
conv2d(1, 1, 1, 2, 1, (1, 1), pad=1, bias=1)
# The second is so small that epsilon counts.
for x in draw(2, 5), draw(2, 5) / 1024:
    gain = draw(5)
    show("rmsnorm", {"rows": 2, "cols": 5}, [x, gain], F.rms_norm(x, [5], gain, eps=1e-5))
a, b = torch.tensor([-800, -6, -3, -1, -0.25, 0, 0.5, 1, 2, 3, 6, 800]).double(), draw(12)
show("gelu", {"n": 12}, [a], F.gelu(a, approximate="tanh"))
show("silu_mul", {"n": 12}, [a, b], F.silu(a) * b)
