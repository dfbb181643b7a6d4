"""A small CNN. It imports PyG, but has nothing to do with graphs."""

import torch
import torch.nn.functional as F
from common import data, loop, metrics
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

epochs, device = loop.start(epochs=8)
images, labels = data.like_mnist(images=2500)
loader = DataLoader(TensorDataset(images[:2000], labels[:2000]), batch_size=64, shuffle=True)
model = nn.Sequential(
    nn.Conv2d(1, 16, 3),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 3),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Flatten(),
    nn.Linear(32 * 5 * 5, 64),
    nn.ReLU(),
    # No dropout: a faster one would hide what the rest of the program loses.
    nn.Linear(64, 10),
).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.001)


def loss_of(batch):
    pixels, classes = batch
    return F.cross_entropy(model(pixels), classes)


def train():
    return loop.train_on_batches(model, optimizer, loader, loss_of)


@torch.no_grad()
def evaluate():
    model.eval()
    return metrics.accuracy(model(images[2000:].to(device)), labels[2000:].to(device))


loop.fit(epochs, train, evaluate, "accuracy")
