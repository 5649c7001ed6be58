"""An experiment with a network of your own, on the toolkit's training loop: its schedule, checkpoints and status."""

# /// script
# dependencies = ["torch", "transformers"]
# [tool.autokg]
# models = ["microsoft/resnet-18"]
# ///
import numpy as np
import torch

from autokg.runtime import weights
from autokg.toolkit import media
from autokg.toolkit.networks import devices, encoders, heads, training, vision
from autokg.toolkit.targets import Targets

SIDE, EPOCHS = 128, 10


def images(rows, task):
    return media.images(media.paths(rows[media.columns(task, "image")[0]], task), (SIDE, SIDE), task.threads)


def fit_predict(train, test, task):
    device, targets = devices.chosen(task.threads), Targets(train, task)
    torch.manual_seed(task.seed)
    folder = weights.find("microsoft/resnet-18")
    # It augments while it trains, and gives pooled features.
    encoder = vision.ImageEncoder(encoders.blueprint(folder), folder, flips=("horizontal",))
    net = torch.nn.Sequential(encoder, torch.nn.Dropout(0.2), torch.nn.Linear(encoder.width, len(targets.bias)))
    net.to(device)
    known, unknown, labels = images(train, task), images(test, task), targets.labels(train, task)

    def loss(places):
        pixels, truth = devices.tensors((known.batch(places), labels[places]), device)
        return heads.row_losses(targets.kind, net(pixels), truth).mean()

    def predicted(places):
        return heads.activated(targets.kind, net(*devices.tensors((unknown.batch(places),), device)))

    groups = [{"params": list(net.parameters()), "lr": 1e-3}]
    training.train(net, training.Job("mine", loss, len(train), EPOCHS, 32, groups, predicted=len(test)), task)
    return targets.predictions(np.array([row for _, row in devices.inferred(predicted, np.arange(len(test)), 64)]))
