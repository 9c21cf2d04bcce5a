"""A trained model and its preprocessing as one ONNX graph. Importing its modules needs onnx."""
