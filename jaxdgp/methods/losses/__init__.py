"""What methods minimise, a file for each idea. `jaxdgp.losses` exports the public ones."""
