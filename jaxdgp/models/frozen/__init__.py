"""A frozen backbone's features: computed once, and kept by the content of images and weights."""
