"""A convolutional network on scikit-learn's 8 x 8 digits, with a schedule and a checkpoint to resume from."""

from sklearn.datasets import load_digits

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn, optim
from ranvier.utils.data import DataLoader, TensorDataset, random_split


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 16, 3, padding=1)
        self.norm = nn.BatchNorm2d(16)
        self.dropout = nn.Dropout(0.2)
        self.scores = nn.Linear(16 * 4 * 4, 10)

    def forward(self, images):
        maps = F.max_pool2d(F.relu(self.norm(self.conv(images))), 2)
        return self.scores(self.dropout(maps.view(maps.size(0), -1)))


def build():
    model = Net().to(device)
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    return {"model": model, "optimizer": optimizer, "scheduler": optim.lr_scheduler.StepLR(optimizer, 2, gamma=0.5)}


def train(epochs, model, optimizer, scheduler):
    model.train()
    for epoch in epochs:
        for images, labels in DataLoader(train_set, batch_size=32, shuffle=True):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(images.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: rate {scheduler.get_last_lr()[0]:.4f}, loss {loss.item():.3f}")
        scheduler.step()


rv.manual_seed(0)
device = rv.device("cuda" if rv.cuda.is_available() else "cpu")
digits = load_digits()
dataset = TensorDataset(rv.from_numpy(digits.images / 16).float().unsqueeze(1), rv.from_numpy(digits.target).long())
train_set, test_set = random_split(dataset, [0.8, 0.2])

parts = build()
train(range(3), **parts)
rv.save({"epochs": 3} | {name: part.state_dict() for name, part in parts.items()}, "checkpoint.pt")

# Carry on from the file alone, as a later run would.
checkpoint = rv.load("checkpoint.pt", map_location=device, weights_only=True)
parts = build()
for name, part in parts.items():
    part.load_state_dict(checkpoint[name])
train(range(checkpoint["epochs"], 6), **parts)

model = parts["model"].eval()
correct = 0
with rv.no_grad():
    for images, labels in DataLoader(test_set, batch_size=128):
        correct += (model(images.to(device)).argmax(dim=1).cpu() == labels).sum().item()
accuracy = correct / len(test_set)
print(f"test accuracy {accuracy:.1%}")
