"""A generative adversarial network that learns to draw points from a tilted Gaussian. Goodfellow et al., 2014."""

import ranvier as rv
from ranvier import nn, optim

BATCH, NOISE, STEPS = 128, 4, 1200


def real_points(count):
    return rv.randn(count, 2) @ rv.tensor([[1.0, 0.8], [0.0, 0.4]]) + rv.tensor([2.0, -1.0])


rv.manual_seed(0)
generator = nn.Linear(NOISE, 2)
discriminator = nn.Sequential(
    nn.Linear(2, 32), nn.LeakyReLU(0.2), nn.Linear(32, 32), nn.LeakyReLU(0.2), nn.Linear(32, 1)
)
generator_optimizer = optim.Adam(generator.parameters(), lr=0.02, betas=(0.5, 0.999))
discriminator_optimizer = optim.Adam(discriminator.parameters(), lr=0.005, betas=(0.5, 0.999))
schedule = optim.lr_scheduler.CosineAnnealingLR(generator_optimizer, T_max=STEPS)
criterion = nn.BCEWithLogitsLoss()
real, fake = rv.ones(BATCH, 1), rv.zeros(BATCH, 1)

for step in range(STEPS):
    forgeries = generator(rv.randn(BATCH, NOISE))

    discriminator_optimizer.zero_grad()
    discriminator_loss = criterion(discriminator(real_points(BATCH)), real)
    discriminator_loss += criterion(discriminator(forgeries.detach()), fake)
    discriminator_loss.backward()
    discriminator_optimizer.step()

    generator_optimizer.zero_grad()
    generator_loss = criterion(discriminator(forgeries), real)
    generator_loss.backward()
    generator_optimizer.step()
    schedule.step()

    if step % 200 == 0:
        print(f"step {step}: discriminator {discriminator_loss:.3f}, generator {generator_loss:.3f}")

with rv.no_grad():
    drawn, wanted = generator(rv.randn(5000, NOISE)), real_points(5000)
for name, points in (("drawn", drawn), ("real", wanted)):
    print(f"{name}: mean {points.mean(0).numpy().round(2)}, deviation {points.std(0).numpy().round(2)}")
