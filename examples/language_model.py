"""A small GPT learns to continue text, from windows of a token file.

Give it tokens as nanoGPT's prepare.py or llm.c's scripts write them. With no file, it learns the
bytes of Python's own documentation.
"""

import argparse
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from torch import nn

import gpufeed
from gpufeed import transforms as T


class Model(nn.Module):
    def __init__(self, vocabulary: int, context: int, width: int, depth: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.places = nn.Parameter(torch.zeros(context, width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, 4, 4 * width, 0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(depth)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1], tokens.device)
        hidden = self.tokens(tokens) + self.places
        for block in self.blocks:
            hidden = block(hidden, mask, is_causal=True)
        logits: torch.Tensor = self.head(hidden)
        return logits


def train(path: Path, arguments: argparse.Namespace) -> None:
    # A window may begin at any token, and has one more to predict. The tokens are cached once.
    data = gpufeed.open(path, window=arguments.context + 1, stride=1, dtype=arguments.dtype)
    loader = data.loader(
        arguments.batch_size,
        num_samples=arguments.steps * arguments.batch_size,
        transforms={"tokens": [T.ToDtype("int64")]},
        framework="torch",
    )
    torch.manual_seed(0)
    model = Model(arguments.vocabulary, arguments.context, arguments.width, arguments.depth)
    model.to(data.device)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    for step, batch in enumerate(loader):
        inputs, targets = batch["tokens"][:, :-1], batch["tokens"][:, 1:]
        loss = nn.functional.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        if step % 100 == 0 or step + 1 == arguments.steps:
            print(f"step {step}: loss {loss.item():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokens", type=Path, nargs="?", help="a file, folder or pattern")
    parser.add_argument("--dtype", help="of raw tokens, such as uint16")
    parser.add_argument("--vocabulary", type=int, default=50304)
    parser.add_argument("--context", type=int, default=64)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--depth", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=500)
    arguments = parser.parse_args()
    if arguments.tokens:
        train(arguments.tokens, arguments)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.bin")
        np.frombuffer("".join(topics.values()).encode(), np.uint8).tofile(path)
        arguments.dtype = "uint8"
        arguments.vocabulary = 256
        train(path, arguments)


if __name__ == "__main__":
    main()
