"""The stages that only autoencoders have, and their place among the usual ones."""
