"""Layers and losses under PyTorch's compilers, transforms, autocast and state_dict."""

import io

import pytest
import torch
from torch.testing import assert_close

from pathlearn import nn

LENGTHS = torch.tensor([9, 4, 2, 7])


class LossOfPaths(torch.nn.Module):
    def __init__(self, loss):
        super().__init__()
        self.loss = loss
        self.register_buffer("observed", generate_paths(seed=1, sample_count=3, length=6))

    def forward(self, values, lengths=None):
        return self.loss(values, self.observed, generated_lengths=lengths)


def generate_paths(seed=0, sample_count=4, length=9):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(sample_count, length, 2, generator=generator).cumsum(dim=1) / 4


def create_network(family, causal=False):
    network = nn.FunctionalNetwork(family, 5, causal=causal, linear=True)
    return network.adapt(generate_paths(2, 30))


MODULES = {
    "signature": lambda: nn.Signature(3),
    "log stream": lambda: nn.Signature(3, basis="brackets", stream=True, add_time=True),
    "words": lambda: nn.Signature(3, words=[(0, 1, 1), (1,)], basepoint=True),
    "mmd": lambda: LossOfPaths(nn.MMDLoss(normalize=True, bandwidth=torch.tensor(1.5))),
    "score": lambda: LossOfPaths(nn.KernelScore(level_weights=[1, 2, 1])),
    "rbf score": lambda: LossOfPaths(nn.KernelScore(2, bandwidth=1.0)),
    "network": lambda: create_network(nn.Integral() + nn.Occupation() + nn.Extremes()),
    "causal network": lambda: create_network(nn.Memory() + nn.Local(8) + nn.Integral(), True),
}


@pytest.fixture(params=MODULES)
def module(request):
    torch.manual_seed(0)
    torch.compiler.reset()
    return MODULES[request.param]()


def compute_output_and_gradient(function, values, **options):
    values = values.clone().requires_grad_()
    output = function(values, **options)
    return output, torch.autograd.grad(output.square().sum(), values)[0]


@pytest.mark.parametrize("options", [{}, {"lengths": LENGTHS}], ids=["whole", "padded"])
def test_compiled_and_exported_modules_match(module, options):
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    exported = torch.export.export(module, (generate_paths(3),), options).module()
    expected = compute_output_and_gradient(module, generate_paths(), **options)
    for function in (compiled, exported):
        assert_close(compute_output_and_gradient(function, generate_paths(), **options), expected)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap_of_grad_matches_a_loop(module):
    def compute_loss(values, lengths):
        return module(values, lengths=lengths).square().sum()

    batches = torch.stack([generate_paths(seed) for seed in range(3)])
    lengths = torch.stack([LENGTHS.roll(shift) for shift in range(3)])
    expected = [
        compute_output_and_gradient(module, values, lengths=batch_lengths)[1]
        for values, batch_lengths in zip(batches, lengths, strict=True)
    ]
    actual = torch.func.vmap(torch.func.grad(compute_loss))(batches, lengths)
    assert_close(actual, torch.stack(expected))
    total = torch.func.grad(lambda x: torch.func.vmap(compute_loss)(x, lengths).sum())(batches)
    assert_close(total, actual)


def test_autocast_keeps_the_features_in_float32(module):
    values = generate_paths().bfloat16()
    expected, _ = compute_output_and_gradient(module, values.float())
    with torch.autocast("cpu", torch.bfloat16):
        actual, gradient = compute_output_and_gradient(module, values)
    tolerance = 0.03 if isinstance(module, nn.FunctionalNetwork) else 1e-6  # It has dense layers.
    assert_close(actual.float(), expected, atol=tolerance, rtol=tolerance)
    assert gradient.dtype == torch.bfloat16


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("name", ["signature", "mmd"])
def test_other_derivatives_raise(name):
    module, values = MODULES[name](), generate_paths()
    exported = torch.export.export(module, (values,)).module()
    for function in (module, exported):
        with pytest.raises(RuntimeError):
            torch.func.jvp(function, (values,), (values,))
        with pytest.raises(RuntimeError):
            torch.func.jacrev(torch.func.jacrev(function))(values)
        with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError):
            function(torch.autograd.forward_ad.make_dual(values, values))


def test_exported_layer_takes_other_sizes():
    layer, auto = nn.Signature(3, add_time=True, stream=True), torch.export.Dim.DYNAMIC
    program = torch.export.export(layer, (generate_paths(),), dynamic_shapes=[(auto, auto, None)])
    values = generate_paths(1, 7, 20)
    assert_close(program.module()(values), layer(values))


FAMILIES = [
    lambda: nn.Integral(masses=[0.5]) + nn.Occupation(),
    lambda: nn.Integral("pca") + nn.Integral("network") + nn.Integral("fourier"),
    lambda: nn.Memory() + nn.Local(16) + nn.Extremes() + nn.Cells(5),
]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("is_adapted", [False, True])
@pytest.mark.parametrize("create_family", FAMILIES)
def test_state_dict_holds_all_that_a_network_computes_with(create_family, is_adapted, causal):
    source, target = (nn.FunctionalNetwork(create_family(), 4, causal=causal) for _ in range(2))
    values = generate_paths(0, 30, 60)
    # Paths on separate stretches of the clock, which the integral family counts from their starts.
    times = torch.arange(60.0) + 1000 * torch.arange(30)[:, None]
    source.adapt(values, times)
    if is_adapted:
        target(3 * generate_paths(1, 30, 17))
    file = io.BytesIO()
    torch.save({name: tensor.clone() for name, tensor in source.state_dict().items()}, file)
    target.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert_close(target(values, times), source(values, times))
    assert_close(target(values), source(values))
