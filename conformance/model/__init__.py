"""Checks on the attention in an ONNX file."""
