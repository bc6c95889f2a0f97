"""A benchmark suite and library for joint (guided) image filtering."""

import lazy_loader

# `__init__.pyi` lists the public names. Each is imported on first use, since some need pandas, Pillow or torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
