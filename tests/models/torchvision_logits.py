"""Writes images and torchvision's logits for them: NAME WEIGHTS.safetensors OUT.npz.

Where the weights do not exist, it writes random ones there first.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
from safetensors.torch import load_file, save_file


@torch.no_grad()
def main(name, weights, out):
    torch.manual_seed(0)
    model = torchvision.models.get_model(name)
    blobs = torch.nn.functional.interpolate(torch.randn(4, 3, 9, 9), size=224, mode="bilinear")
    rgb = blobs + 0.3 * torch.randn_like(blobs)
    if Path(weights).exists():
        model.load_state_dict(load_file(weights))
    else:
        # Norms that all held zeros and ones would hide a mix-up of their tensors.
        for norm in model.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.weight.uniform_(0.5, 1.5)
                norm.bias.normal_(0, 0.2)
                norm.momentum = 1.0
        model(rgb)
        save_file(model.state_dict(), weights)
    model.eval()
    grey = rgb[:, :1]
    np.savez(
        out,
        rgb=rgb.permute(0, 2, 3, 1).numpy(),
        rgb_logits=model(rgb).numpy(),
        grey=grey.permute(0, 2, 3, 1).numpy(),
        grey_logits=model(grey.expand(-1, 3, -1, -1)).numpy(),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
