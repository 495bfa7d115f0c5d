"""Reading an ONNX file: its nodes, its attention sites, and what flows where. Nothing runs here."""
