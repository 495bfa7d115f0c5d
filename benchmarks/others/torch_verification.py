"""`torch_verification.py HUB_ID`. PyTorch verifies only a program that it has just exported."""

import sys

import torch
import transformers
from torch.onnx.verification import verify_onnx_program


class FirstOutput(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(sys.argv[1], dtype=torch.float32)
        self.model.config.use_cache = False

    def forward(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask)[0]


inputs = torch.arange(5, 37).reshape(2, 16), torch.ones(2, 16, dtype=torch.int64)
assert verify_onnx_program(torch.onnx.export(FirstOutput().eval(), inputs, verbose=False))
