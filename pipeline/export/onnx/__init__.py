"""A whole model as one float64 graph of standard ONNX operators. Importing its modules needs the `onnx` extra."""
