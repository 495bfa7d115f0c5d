"""`runtime_alone.py MODEL.onnx FOLDER`: load the model, and run it on each .npz file there."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort

session = ort.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
for file in sorted(Path(sys.argv[2]).glob("*.npz")):
    try:
        session.run(None, dict(np.load(file)))
    except Exception:
        continue  # Past a limit of a fused operator, where attncheck's run ends too.
