import pytest
import torch
from torchvision import models

from distill.data.dataset import Dataset
from distill.data.images.pixels import Images, image_form
from distill.errors import UserError
from distill.models.resnet import ResNet
from distill.models.torchvision_models import Torchvision


def captured(model, key, images):
    found = []
    for layer in model.layers[key]:
        path, _, side = layer.partition(":")
        model.get_submodule(path).register_forward_hook(
            lambda _, inputs, output, side=side: found.append(inputs[0] if side else output)
        )
    model(images)
    return found[:]


@pytest.mark.parametrize(("depth", "parameters"), [(8, 1_233_540), (32, 7_433_860)])
def test_the_benchmarks_resnets_have_their_published_sizes(depth, parameters):
    assert sum(parameter.numel() for parameter in ResNet((3, 32, 32), 100, depth).parameters()) == parameters


def test_a_resnets_layers_are_its_stages_before_and_after_relu():
    model, images = ResNet((1, 16, 16), 3, 14, (2, 3, 4, 5)), torch.randn(2, 1, 16, 16)
    before, after = captured(model, "preact", images), captured(model, "stages", images)
    assert [tuple(each.shape[1:]) for each in before] == [(3, 16, 16), (4, 8, 8), (5, 4, 4), (5,)]
    assert all(raw.min() < 0 and torch.equal(raw.relu(), stage) for raw, stage in zip(before[:3], after, strict=True))


@pytest.mark.parametrize("channels", [1, 2, 4, 7, 8, 15])
def test_a_narrow_shortcut_has_the_gradients_of_a_strided_convolution(channels):
    """With torch's own layer this corrupts the heap below 8 channels (AVX2) or 16 (AVX-512)."""
    torch.manual_seed(0)
    layer = ResNet((3, 32, 32), 2, widths=(4, channels, 8, 8)).stages[1][0].shortcut[0]
    maps = torch.randn(4, channels, 31, 32).to(memory_format=torch.channels_last).requires_grad_()
    exact = torch.conv2d(maps.double(), layer.weight.double(), stride=2)
    found, wanted = (torch.autograd.grad(out.square().sum(), (maps, layer.weight)) for out in (layer(maps), exact))
    torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v3_small", "squeezenet1_1"])
def test_a_torchvision_model_trains_on_one_small_grey_image(name):
    model, image = Torchvision((1, 28, 28), 3, name), torch.randn(1, 1, 28, 28)
    assert model.training and model(image).shape == (1, 3)
    sizes = [stage.shape[-1] for stage in captured(model, "stages", image)]
    assert len(sizes) > 1 and sizes == sorted(set(sizes), reverse=True) and sizes[-1] > 1


def test_pretrained_weights_see_images_normalised_their_way(monkeypatch):
    published = models.shufflenet_v2_x0_5().eval()
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: published.state_dict())
    pixels = torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8)
    inputs = Images(pixels, image_form((3, 32, 32), [0.1] * 3, [0.9] * 3))
    model = Torchvision((3, 32, 32), 2, "shufflenet_v2_x0_5", "default").eval()
    model.prepare(Dataset("two", inputs, torch.tensor([0, 1]), ["a", "b"], torch.tensor([1])))
    model.network.fc = published.fc = torch.nn.Identity()
    wanted = published(model.pretrained.transforms(crop_size=32, resize_size=32)(pixels))
    assert (model(inputs.take(torch.arange(2))) - wanted).norm() < 1e-4 * wanted.norm()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ResNet((3, 32, 32), 2, depth=18), r"6n \+ 2"),
        (lambda: ResNet((3, 32, 32), 2, widths=[4, 4]), "4 widths"),
        (lambda: Torchvision((3, 32, 32), 2, "resnet19"), "resnet18"),
        (lambda: Torchvision((3, 32, 32), 2, "resnet18", "best"), "IMAGENET1K_V1"),
        (lambda: Torchvision((3, 32, 32), 2, "alexnet", size=32), "at least 63"),
    ],
)
def test_bad_options_are_refused(build, message):
    with pytest.raises(UserError, match=message):
        build()
