"""torchvision works through Pillow for pictures and through PyTorch for tensors, so those are the references."""

import colorsys

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from scipy import ndimage

import ranvier as rv
from ranvier.utils.data import default_collate
from ranvier.vision import transforms as T
from ranvier.vision.transforms import functional as TF
from ranvier.vision.transforms import v2
from ranvier.vision.transforms.base import transform_batch

PIXELS = np.random.default_rng(0).integers(256, size=(5, 12, 17, 3), dtype=np.uint8)
PICTURES = [Image.fromarray(pixels) for pixels in PIXELS]
BATCH = PIXELS.transpose(0, 3, 1, 2)
BILINEAR = T.InterpolationMode.BILINEAR


@pytest.fixture(autouse=True)
def seeded():
    rv.manual_seed(0)


def hue_turned(picture):
    colours = (colorsys.rgb_to_hsv(*rgb) for rgb in np.reshape(picture, (-1, 3)).astype(float))
    return np.reshape([colorsys.hsv_to_rgb((h - 0.2) % 1, s, v) for h, s, v in colours], (12, 17, 3))


# The transform, what Pillow does, and by how many of 255 levels their rounding may differ.
CASES = [
    (T.Resize((7, 30)), lambda p: p.resize((30, 7), Image.BILINEAR), 1),
    (T.Resize(8, T.InterpolationMode.BICUBIC), lambda p: p.resize((11, 8), Image.BICUBIC), 0),
    (T.Resize([24], Image.NEAREST, max_size=30), lambda p: p.resize((30, 21), Image.NEAREST), 0),
    (T.CenterCrop((5, 8)), lambda p: p.crop((4, 4, 12, 9)), 0),
    (T.CenterCrop(15), lambda p: p.crop((1, -1, 16, 14)), 0),
    (T.Pad((1, 2, 3, 4), (9, 8, 7)), lambda p: ImageOps.expand(p, (1, 2, 3, 4), (9, 8, 7)), 0),
    (T.Pad((1, 2), padding_mode="reflect"), lambda p: np.pad(p, [(2, 2), (1, 1), (0, 0)], "reflect"), 0),
    (T.RandomCrop((14, 19), padding=1), lambda p: ImageOps.expand(p, 1), 0),
    (T.RandomHorizontalFlip(1), ImageOps.mirror, 0),
    (T.RandomHorizontalFlip(0), lambda p: p, 0),
    (T.RandomVerticalFlip(1), ImageOps.flip, 0),
    (T.RandomRotation((25, 25), fill=7), lambda p: p.rotate(25, fillcolor=(7, 7, 7)), 0),
    (T.RandomAffine((25, 25)), lambda p: p.rotate(-25), 0),
    (T.RandomAffine(0, scale=(2, 2), interpolation=BILINEAR), lambda p: p.resize(p.size, 2, (4.25, 3, 12.75, 9)), 1),
    (T.RandomAffine(0, shear=(10, 10)), lambda p: p.transform(p.size, 0, (1, 0.17633, -6 * 0.17633, 0, 1, 0)), 0),
    (T.RandomResizedCrop(6, (4, 4), (1, 1)), lambda p: p.crop((2, 0, 14, 12)).resize((6, 6), Image.BILINEAR), 0),
    (T.Grayscale(), lambda p: p.convert("L"), 1),
    (T.RandomGrayscale(1), lambda p: p.convert("L").convert("RGB"), 1),
    (T.ColorJitter(brightness=(1.3, 1.3)), lambda p: ImageEnhance.Brightness(p).enhance(1.3), 1),
    (T.ColorJitter(contrast=(0.6, 0.6)), lambda p: ImageEnhance.Contrast(p).enhance(0.6), 1),
    (T.ColorJitter(saturation=(1.5, 1.5)), lambda p: ImageEnhance.Color(p).enhance(1.5), 1),
    (T.ColorJitter(hue=(-0.2, -0.2)), hue_turned, 1),
    (T.ColorJitter(), lambda p: p, 0),
]


@pytest.mark.parametrize(("transform", "reference", "levels"), CASES, ids=[type(case[0]).__name__ for case in CASES])
def test_single_pictures_and_whole_batches_match_pillow(transform, reference, levels):
    expected = np.array([np.atleast_3d(reference(picture)) for picture in PICTURES], float).transpose(0, 3, 1, 2)
    chain = T.Compose([transform, T.PILToTensor()])
    for result in (transform_batch(chain, BATCH), default_collate([*map(chain, PICTURES)])):
        assert (result.dtype, result.shape) == (rv.uint8, expected.shape)
        np.testing.assert_allclose(result.numpy(), expected, atol=levels, rtol=0)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(5, 9), (20, 31)])
def test_resizing_a_tensor_matches_pytorch(mode, size):
    images = BATCH.astype(np.float32) / 255
    expected = torch.nn.functional.interpolate(torch.tensor(images), size, mode=mode, antialias=True)
    np.testing.assert_allclose(T.Resize(size, T.InterpolationMode(mode))(rv.tensor(images)), expected, atol=1e-5)


def test_to_tensor_and_normalize_give_pytorchs_bits():
    mean, std = (0.5, 0.4, 0.3), (0.2, 0.3, 0.4)
    chain = T.Compose([T.ToTensor(), T.Normalize(mean, std)])
    expected = (torch.tensor(BATCH) / 255 - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]
    for result in (transform_batch(chain, BATCH), rv.stack([*map(chain, PICTURES)]), rv.stack([*map(chain, PIXELS)])):
        np.testing.assert_array_equal(result.numpy(), expected.numpy(), strict=True)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_a_picture_survives_becoming_a_tensor(mode):
    picture = PICTURES[0].convert(mode)
    back = T.ToPILImage()(T.ToTensor()(picture))
    assert (back.mode, back.tobytes()) == (mode, picture.tobytes())


def test_gradients_pass_through_normalize_and_other_transforms_refuse_to_drop_them():
    image = rv.ones(2, 1, 1, requires_grad=True)
    T.Normalize(0.5, (0.5, 0.25))(image).sum().backward()
    assert image.grad.flatten().tolist() == [2, 4]
    with pytest.raises(rv.GradientError, match="Resize"):
        T.Resize(2)(image)


RANDOM = [
    T.RandomCrop(14, pad_if_needed=True),
    T.RandomResizedCrop(8),
    T.RandomHorizontalFlip(),
    T.RandomRotation(30),
    T.RandomAffine(0, translate=(0.2, 0.2)),
    T.RandomAffine(0, shear=(0, 0, -20, 20)),
    T.ColorJitter(0.4, 0.4, 0.4, 0.1),
    T.RandomGrayscale(0.5),
    T.RandomErasing(),
    T.RandomErasing(1, value="random"),
    T.RandomApply([T.RandomVerticalFlip(1)]),
]


def distinct(images):
    return len({image.tobytes() for image in images.numpy()})


@pytest.mark.parametrize("transform", RANDOM, ids=lambda transform: type(transform).__name__)
def test_each_sample_of_a_batch_varies_but_the_frames_of_one_sample_do_not(transform):
    copies, chain = BATCH[[0] * 16], T.Compose([T.ToTensor(), transform])
    first, second = transform_batch(chain, copies), transform_batch(chain, copies)
    rv.manual_seed(0)
    assert transform_batch(chain, copies).tolist() == first.tolist() != second.tolist()
    assert distinct(first) > 1 and first.dtype == rv.float32
    assert distinct(transform(rv.tensor(copies / 255))) == 1


def test_erased_rectangles_have_the_area_and_shape_asked_for():
    chain = T.Compose([T.PILToTensor(), T.RandomErasing(1, scale=(0.125, 0.125), ratio=(2, 2), value=1)])
    erased = transform_batch(chain, np.zeros((50, 1, 16, 16), np.uint8)).numpy()[:, 0]
    assert set(erased.any(2).sum(1)) == {8} and set(erased.any(1).sum(1)) == {4}


def test_translation_is_a_share_of_the_width_and_the_height():
    images = np.zeros((300, 1, 10, 20), np.uint8)
    images[:, :, 5, 10] = 1
    _, _, rows, columns = (
        transform_batch(T.Compose([T.RandomAffine(0, (0.2, 0.1)), T.ToTensor()]), images).numpy().nonzero()
    )
    assert (set(rows), set(columns)) == ({4, 5, 6}, set(range(6, 15)))


def test_the_users_own_steps_get_one_sample_at_a_time():
    seen = []

    def note(image):
        seen.append(image.size if isinstance(image, Image.Image) else image.shape)
        return image

    class Noting(T.CenterCrop):
        def __call__(self, image):
            return super().__call__(note(image))

    for steps, each in [
        ([T.CenterCrop(4), note, T.ToTensor()], (4, 4)),
        ([Noting(4), T.ToTensor()], (17, 12)),
        ([T.Compose([T.CenterCrop(4), T.ToTensor()]), T.Lambda(note)], (3, 4, 4)),
    ]:
        seen.clear()
        assert transform_batch(T.Compose(steps), BATCH).shape == (5, 3, 4, 4)
        assert seen == [each] * 5


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda: [T.ToTensor], "with brackets"),
        (lambda: [T.Normalize(0, 1), T.ToTensor()], "ToTensor.* before"),
        (lambda: [T.ToTensor(), T.ToTensor()], "got Tensor"),
        (lambda: [T.Grayscale(), T.ToTensor(), T.Normalize([0.5] * 3, [0.5] * 3)], "3 means"),
        (lambda: [T.ToTensor(), T.Normalize(0, 0)], "zero"),
        (lambda: [T.RandomCrop(13)], "does not fit"),
        (lambda: [T.Resize(0.5)], "whole number"),
        (lambda: [T.Resize(28, 28)], r"Resize\(\(28, 28\)\)"),
        (lambda: [T.Resize(4, antialias=False)], "antialias"),
        (lambda: [T.Pad(-1)], "negative"),
        (lambda: [T.RandomRotation(-5)], "range"),
        (lambda: [T.RandomRotation(5, Image.BICUBIC)], "BICUBIC"),
        (lambda: [T.RandomRotation(5, expand=True)], "expand"),
        (lambda: [T.RandomAffine(0, translate=(2, 2))], "fractions"),
        (lambda: [T.ColorJitter(hue=0.6)], "hue"),
    ],
)
def test_mistakes_are_explained_for_samples_and_batches_alike(steps, message):
    with pytest.raises((TypeError, ValueError), match=message):
        T.Compose(steps())(PICTURES[0])
    with pytest.raises((TypeError, ValueError), match=message):
        transform_batch(T.Compose(steps()), BATCH)


def test_normalize_can_be_compiled():
    normalize, images = T.Normalize((0.5, 0.4, 0.3), 0.25), rv.tensor(BATCH) / 255
    np.testing.assert_allclose(rv.compile(lambda x: normalize(x))(images), normalize(images), atol=1e-6)


@pytest.mark.parametrize(
    ("ours", "pillows", "levels"),
    [
        (lambda p: TF.crop(p, 2, 3, 4, 5), lambda p: p.crop((3, 2, 8, 6)), 0),
        (lambda p: TF.crop(p, -2, 14, 20, 5), lambda p: p.crop((14, -2, 19, 18)), 0),
        (lambda p: TF.center_crop(p, (5, 8)), lambda p: p.crop((4, 4, 12, 9)), 0),
        (lambda p: TF.resize(p, (7, 30)), lambda p: p.resize((30, 7), Image.BILINEAR), 1),
        (lambda p: TF.pad(p, 2, 9), lambda p: ImageOps.expand(p, 2, (9, 9, 9)), 0),
        (TF.hflip, ImageOps.mirror, 0),
        (TF.vflip, ImageOps.flip, 0),
        (lambda p: TF.rotate(p, -25), lambda p: p.rotate(-25), 0),
        (lambda p: TF.rgb_to_grayscale(p, 3), lambda p: p.convert("L").convert("RGB"), 1),
        (lambda p: TF.adjust_brightness(p, 0.5), lambda p: ImageEnhance.Brightness(p).enhance(0.5), 1),
        (lambda p: TF.adjust_contrast(p, 0.5), lambda p: ImageEnhance.Contrast(p).enhance(0.5), 1),
        (lambda p: TF.adjust_saturation(p, 0.5), lambda p: ImageEnhance.Color(p).enhance(0.5), 1),
        (lambda p: TF.adjust_hue(p, -0.2), hue_turned, 1),
    ],
)
def test_the_functions_match_pillow_on_pictures_and_tensors(ours, pillows, levels):
    expected = np.asarray(pillows(PICTURES[0]), float)
    np.testing.assert_allclose(np.asarray(ours(PICTURES[0])), expected, atol=levels)
    np.testing.assert_allclose(ours(TF.pil_to_tensor(PICTURES[0])).permute(1, 2, 0), expected, atol=levels)


def test_random_windows_reach_every_place_where_they_fit():
    assert TF.get_image_size(PICTURES[0]) == TF.get_image_size(rv.tensor(BATCH)) == [17, 12]
    windows = {T.RandomCrop.get_params(PICTURES[0], (11, 15)) for _ in range(100)}
    assert windows == {(top, left, 11, 15) for top in range(2) for left in range(3)}


def test_normalising_in_place_changes_the_tensor():
    image = rv.ones(1, 2, 2)
    assert TF.normalize(image, [0.5], [0.25]).mean() == 2 and image.mean() == 1
    assert TF.normalize(image, [0.5], [0.25], inplace=True) is image and image.mean() == 2


def test_the_newer_conversions_scale_only_on_request_and_can_be_undone():
    chain = v2.Compose([v2.ToImage(), v2.ToDtype(rv.float32, scale=True)])
    scaled = transform_batch(chain, BATCH)
    assert scaled.equal(transform_batch(T.ToTensor(), BATCH)) and chain(PICTURES[0]).equal(scaled[0])
    np.testing.assert_array_equal(v2.ToDtype(rv.float64)(rv.tensor(BATCH)), BATCH.astype(float), strict=True)
    np.testing.assert_array_equal(TF.convert_image_dtype(scaled, rv.uint8), BATCH, strict=True)
    with pytest.raises(TypeError, match="takes a tensor"):
        transform_batch(v2.ToDtype(rv.float32), BATCH)


def test_blurring_is_a_gaussian_filter_with_mirrored_edges():
    images = BATCH / 255
    expected = ndimage.gaussian_filter(images, 1.5, mode="mirror", radius=(1, 2), axes=(2, 3))
    np.testing.assert_allclose(T.GaussianBlur((5, 3), 1.5)(rv.tensor(images)), expected, atol=1e-12)


def test_a_random_choice_follows_its_weights():
    choice = T.RandomChoice([lambda x: x + 1, lambda x: x + 2, lambda x: x + 3], p=[1, 0, 3])
    drawn = [choice(0) for _ in range(400)]
    assert 2 not in drawn and 70 < drawn.count(1) < 130
