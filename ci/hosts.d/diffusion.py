"""Compares a UNet block and a VAE decoder, with seeded weights, on two backends: diffusion.py HOST OURS UPSTREAM.

The graphs use the operators, layouts and F16 weights that stable-diffusion.cpp does.
"""

import math
import random
import sys

from ggml import F16, F32, SUCCESS, Ggml, Graph, Pointer, Variant

# The normalised mean squared error that upstream's own tests allow a single product.
LIMIT = 5e-4


class Network(Graph):
    """Layers over images of [size, size, channels, 1]. `fused` picks direct convolution and flash attention."""

    def __init__(self, host: Ggml, fused: bool) -> None:
        super().__init__(host)
        self.fused = fused
        self.random = random.Random(1)

    def noise(self, shape: list[int], scale: float = 1, dtype: int = F32, mean: float = 0) -> Pointer:
        return self.constant(shape, [self.random.gauss(mean, scale) for _ in range(math.prod(shape))], dtype)

    def linear(self, x: Pointer, inputs: int, outputs: int) -> Pointer:
        product = self.mul_mat(self.noise([inputs, outputs], inputs**-0.5, F16), x)
        return self.add_inplace(product, self.noise([outputs], 0.1))

    def convolve(self, x: Pointer, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> Pointer:
        weight = self.noise([kernel, kernel, inputs, outputs], inputs**-0.5 / kernel, F16)
        operator = self.conv_2d_direct if self.fused else self.conv_2d
        x = operator(weight, x, stride, stride, kernel // 2, kernel // 2, 1, 1)
        return self.add_inplace(x, self.noise([1, 1, outputs], 0.1))

    def normalise(self, x: Pointer, channels: int) -> Pointer:
        x = self.mul_inplace(self.group_norm(x, 32, 1e-6), self.noise([1, 1, channels], 0.1, mean=1))
        return self.add_inplace(x, self.noise([1, 1, channels], 0.1))

    def residual(self, x: Pointer, inputs: int, outputs: int, time: Pointer = 0) -> Pointer:
        h = self.convolve(self.silu_inplace(self.normalise(x, inputs)), inputs, outputs)
        if time:
            h = self.add(h, self.reshape_4d(self.linear(self.silu(time), 64, outputs), 1, 1, outputs, 1))
        h = self.convolve(self.silu_inplace(self.normalise(h, outputs)), outputs, outputs)
        return self.add(h, x if inputs == outputs else self.convolve(x, inputs, outputs, kernel=1))

    def attend(self, x: Pointer, tokens: int, context: Pointer, keys: int, width: int, heads: int) -> Pointer:
        size = width // heads

        def project(source: Pointer, count: int) -> Pointer:
            split = self.reshape_4d(self.linear(source, width, width), size, heads, count, 1)
            return self.cont(self.permute(split, 0, 2, 1, 3))

        q, k, v = project(x, tokens), project(context, keys), project(context, keys)
        if self.fused:
            mixed = self.flash_attn_ext(q, self.cast(k, F16), self.cast(v, F16), None, size**-0.5, 0.0, 0.0)
        else:
            weights = self.soft_max_inplace(self.scale_inplace(self.mul_mat(k, q), size**-0.5))
            mixed = self.cont(self.permute(self.mul_mat(self.cont(self.transpose(v)), weights), 0, 2, 1, 3))
        return self.linear(self.reshape_2d(mixed, width, tokens), width, width)

    def transformer(self, image: Pointer, size: int, width: int, heads: int, text: Pointer = 0) -> Pointer:
        tokens = size * size
        x = self.reshape_2d(self.cont(self.permute(self.normalise(image, width), 1, 2, 0, 3)), width, tokens)
        normal = self.norm(x, 1e-5)
        x = self.add(x, self.attend(normal, tokens, normal, tokens, width, heads))
        if text:
            x = self.add(x, self.attend(self.norm(x, 1e-5), tokens, text, 77, width, heads))
            normal = self.norm(x, 1e-5)
            gated = self.mul(self.linear(normal, width, 2 * width), self.gelu(self.linear(normal, width, 2 * width)))
            x = self.add(x, self.linear(gated, 2 * width, width))
        return self.add(image, self.reshape_4d(self.cont(self.transpose(x)), size, size, width, 1))

    def unet(self) -> Pointer:
        time = self.linear(self.timestep_embedding(self.constant([1], [481.0]), 64, 10000), 64, 64)
        skip = self.residual(self.convolve(self.noise([16, 16, 4]), 4, 32), 32, 32, time)
        x = self.residual(self.convolve(skip, 32, 32, stride=2), 32, 64, time)
        x = self.transformer(x, 8, 64, heads=4, text=self.noise([64, 77]))
        x = self.residual(self.concat(self.upscale(x, 2, 0), skip, 2), 96, 32, time)
        return self.convolve(self.silu(self.normalise(x, 32)), 32, 4)

    def vae(self) -> Pointer:
        x = self.residual(self.convolve(self.pad(self.noise([7, 7, 4]), 1, 1, 0, 0), 4, 64), 64, 64)
        x = self.transformer(x, 8, 64, heads=1)
        x = self.residual(self.convolve(self.upscale(x, 2, 0), 64, 64), 64, 32)
        x = self.residual(self.convolve(self.upscale(x, 2, 0), 32, 32), 32, 32)
        return self.convolve(self.silu(self.normalise(x, 32)), 32, 3)


def run(variant: Variant, model: str, fused: bool) -> list[float]:
    network, backend = Network(variant.host, fused), variant.backend(2)
    output = getattr(network, model)()
    network.finish(backend, output)
    if network.compute(backend) != SUCCESS:
        sys.exit(f"the {model} graph failed")
    return network.read(output)


def main(folder: str, *paths: str) -> None:
    host = Ggml(folder)
    variants = [Variant(host, path) for path in paths]
    for model in ["unet", "vae"]:
        for fused in [False, True]:
            ours, upstream = (run(variant, model, fused) for variant in variants)
            error = math.dist(ours, upstream) ** 2 / math.hypot(*upstream) ** 2
            print(f"result: {'fused ' * fused}{model} {error:.0e}")
            if not error < LIMIT:
                sys.exit(f"the error is over {LIMIT}")


if __name__ == "__main__":
    main(*sys.argv[1:])
