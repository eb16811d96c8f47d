"""DistributedDataParallel on Fashion-MNIST, with a checkpoint that resumes at any world size.

    torchrun --standalone --nproc-per-node 2 examples/distributed.py --checkpoint state.pt

Each rank takes a GPU of its own, or the CPU where there are none.
The data is Zalando Research's, from Debian's and Ubuntu's package dataset-fashion-mnist.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.functional import cross_entropy

import gpufeed
from gpufeed import transforms as T

TRANSFORMS = {"image": [T.ToDtype("float32", scale=True), T.Normalize(0.286, 0.353)]}


def make_loader(folder: Path, split: str, batch_size: int, device: str) -> gpufeed.Loader:
    files = {
        "image": folder / f"{split}-images-idx3-ubyte.gz",
        "label": folder / f"{split}-labels-idx1-ubyte.gz",
    }
    return gpufeed.open(files, device=device).loader(
        batch_size, shuffle=split == "train", shard="auto", framework="torch", transforms=TRANSFORMS
    )


@torch.no_grad()
def validate(model: nn.Module, loader: gpufeed.Loader) -> str:
    """Sums over all ranks before it divides, since ranks have different numbers of valid rows."""
    totals = torch.zeros(3, dtype=torch.float64, device=loader.device)
    for batch in loader:
        valid = torch.from_numpy(batch.valid).to(loader.device)
        logits = model(batch["image"])[valid]
        labels = batch["label"][valid].long()
        totals[0] += len(labels)
        totals[1] += (logits.argmax(1) == labels).sum()
        totals[2] += cross_entropy(logits, labels, reduction="sum")
    dist.all_reduce(totals)
    count, correct, loss = totals.tolist()
    return f"validation loss {loss / count:.5f}, {correct:.0f} of {count:.0f} correct"


def train(arguments: argparse.Namespace, device: str) -> None:
    training = make_loader(arguments.data, "train", arguments.batch_size, device)
    validation = make_loader(arguments.data, "t10k", arguments.batch_size, device)

    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    parallel = nn.parallel.DistributedDataParallel(model.to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)

    if arguments.checkpoint and arguments.checkpoint.exists():
        state = torch.load(arguments.checkpoint, map_location=device)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        training.load_state_dict(state["loader"])

    def save() -> None:
        if arguments.checkpoint and dist.get_rank() == 0:
            state = {
                "model": model.state_dict(),
                "optimizer": optimizer.state_dict(),
                "loader": training.state_dict(),
            }
            # A job that is killed while it writes must leave the last checkpoint whole.
            partial = Path(f"{arguments.checkpoint}.partial")
            torch.save(state, partial)
            partial.replace(arguments.checkpoint)

    for epoch in range(training.state_dict()["epoch"], arguments.epochs):
        for step, batch in enumerate(training, 1):
            losses = cross_entropy(
                parallel(batch["image"]), batch["label"].long(), reduction="none"
            )
            # Weighted, not skipped: a rank that has only padding must still join the reduction.
            weights = torch.from_numpy(batch.valid).to(device) / training.batch_size
            optimizer.zero_grad()
            torch.autograd.backward(losses @ weights)
            optimizer.step()
            if step % arguments.save_every == 0:
                save()
        save()
        metrics = validate(model, validation)
        if dist.get_rank() == 0:
            print(f"epoch {epoch + 1}: {metrics}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=128, help="for each rank")
    parser.add_argument("--checkpoint", type=Path, help="a file that every machine can read")
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    arguments = parser.parse_args()
    if arguments.save_every < 1:
        parser.error("--save-every must be at least 1")
    if "LOCAL_RANK" not in os.environ:
        parser.error("start this with torchrun")

    device = "cpu"
    if torch.cuda.is_available():
        device = f"cuda:{os.environ['LOCAL_RANK']}"
        torch.cuda.set_device(device)
    dist.init_process_group("gloo" if device == "cpu" else "nccl")
    train(arguments, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
