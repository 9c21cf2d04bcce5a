"""What methods are made of: phases, their samplers, and wrappers around them."""
