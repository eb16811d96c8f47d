"""For a Keras whose data adapters have changed: the public PyDataset, which may copy."""

from typing import Any

import keras

from gpufeed.keras._batches import Batches


class Fallback(keras.utils.PyDataset):
    """Keras asks for batches by number, in any order, and peeks. Each is found by seeking."""

    def __init__(self, batches: Batches) -> None:
        super().__init__()
        self._batches = batches
        self._loader = batches.loader
        self._epoch = self._loader._reader.upcoming()[0]
        self._served: set[int] = set()

    def __len__(self) -> int:
        return len(self._loader)

    def __getitem__(self, index: int) -> Any:
        options = self._loader._options
        self._loader._reader.move((self._epoch, index * options.batch_size * options.world))
        self._served.add(index)
        batch = next(iter(self._loader))
        return self._batches.arrange(batch, "fit" if self._batches.has_targets else "predict")

    def on_epoch_end(self) -> None:
        self._epoch += len(self._served) == len(self)
        self._served.clear()
        self._loader._reader.move((self._epoch, 0))
