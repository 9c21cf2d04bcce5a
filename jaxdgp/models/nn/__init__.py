"""What models are made of: layers, the classifier, and pretrained weights."""
