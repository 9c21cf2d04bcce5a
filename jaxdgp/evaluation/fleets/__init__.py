"""Many models on complementary halves of one pool, each attacked with the others."""
