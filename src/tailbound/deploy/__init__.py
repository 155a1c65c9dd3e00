"""ONNX export, and playing an exported file."""
