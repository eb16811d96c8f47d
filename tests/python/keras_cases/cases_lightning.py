"""A loader as Lightning's train and validation loader."""

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from probes import assert_in_slots


class Recorder(lightning.LightningModule):
    def __init__(self, device):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.expected_device = device
        self.trained = []
        self.validated = []

    def rows_of(self, batch, loader):
        assert_in_slots(batch["row"], loader, self.expected_device)
        assert batch["row"].tolist() == batch.indices.tolist()
        return batch.indices.tolist()

    def training_step(self, batch):
        self.trained += self.rows_of(batch, self.trainer.train_dataloader)
        return (self.weight * batch["row"]).mean()

    def validation_step(self, batch):
        if not self.trainer.sanity_checking:
            self.validated += self.rows_of(batch, self.trainer.val_dataloaders)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def test_lightning_trains_and_validates_on_whole_epochs_in_order(publish, device):
    dataset = publish({"row": np.arange(21, dtype=np.float32)})
    training = dataset.loader(4, framework="torch", device=device)
    validation = dataset.loader(4, shuffle=False, framework="torch", device=device)
    model = Recorder(device)
    trainer = lightning.Trainer(
        accelerator=device, devices=1, max_epochs=3, logger=False, enable_checkpointing=False
    )
    trainer.fit(model, training, validation)

    twin = dataset.loader(4)
    assert model.trained == [row for _ in range(3) for batch in twin for row in batch.indices]
    assert model.validated == list(range(21)) * 3
    assert training.state_dict() == twin.state_dict()


def test_lightning_resumes_in_the_middle_of_an_epoch(publish, device, tmp_path):
    dataset = publish({"row": np.arange(21, dtype=np.float32)})

    def train(steps, **options):
        model = Recorder(device)
        saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=8, save_top_k=-1)
        trainer = lightning.Trainer(
            accelerator=device, devices=1, max_steps=steps, logger=False, callbacks=[saver]
        )
        trainer.fit(model, dataset.loader(4, framework="torch", device=device), **options)
        return model.trained

    whole = train(12)
    assert train(12, ckpt_path=tmp_path / "step=8.ckpt") == whole[21 + 2 * 4 :]
