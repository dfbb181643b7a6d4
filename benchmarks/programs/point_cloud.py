"""PointNet++ on points that are drawn afresh from the surfaces of 40 shapes."""

import torch
from common import data, loop
from torch import nn
from torch_cluster import fps, radius
from torch_geometric import transforms
from torch_geometric.loader import DataLoader
from torch_geometric.nn import MLP, PointNetConv, global_max_pool


class Abstraction(nn.Module):
    """Keeps a share of the points, each with a summary of those within its reach."""

    def __init__(self, share, reach, widths):
        super().__init__()
        self.share, self.reach = share, reach
        self.conv = PointNetConv(MLP(widths), add_self_loops=False)

    def forward(self, x, pos, batch):
        kept = fps(pos, batch, self.share)
        centres, kept_batch = pos[kept], batch[kept]
        pairs = radius(pos, centres, self.reach, batch, kept_batch, max_num_neighbors=32)
        return self.conv((x, None), (pos, centres), pairs.flip(0)), centres, kept_batch


class PointNet(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.fine = Abstraction(0.5, 0.2, [3, 32, 64])
        self.coarse = Abstraction(0.25, 0.4, [64 + 3, 64, 128])
        self.whole = MLP([128 + 3, 128, 256])
        self.head = MLP([256, 128, classes], dropout=0.3, norm=None)

    def forward(self, clouds):
        x, pos, batch = self.coarse(*self.fine(None, clouds.pos, clouds.batch))
        return self.head(global_max_pool(self.whole(torch.cat([x, pos], dim=1)), batch))


epochs, device = loop.start(epochs=20)
dataset = data.shapes(
    transforms.Compose([transforms.SamplePoints(256), transforms.NormalizeScale()])
)
train_loader = DataLoader(dataset, batch_size=10, shuffle=True)
test_loader = DataLoader(dataset, batch_size=10)
model = PointNet(classes=40).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
loop.fit_graph_classifier(epochs, model, optimizer, train_loader, test_loader, evaluate_every=10)
