"""The model that a file came from: an ONNX file, a Transformers model or any PyTorch code."""
