import os

import torch
from torch.utils import cpp_extension

os.makedirs("build", exist_ok=True)
cpp_extension.load("twice", ["twice.cu"], build_directory="build", is_python_module=False)
x = torch.arange(3.0, device="cuda")
torch.ops.example.twice(x)
print(x.tolist())
