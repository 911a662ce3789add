"""Autoencoders for tables and images."""

from fednas.spaces.autoencoder.space import AutoencoderSpace, code_widths
from fednas.spaces.autoencoder.subject import Subject

__all__ = ["AutoencoderSpace", "Subject", "code_widths"]
