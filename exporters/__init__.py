"""PyTorch modules, and the routes that turn them into ONNX."""
