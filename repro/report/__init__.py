"""Tables, figures and sentences for notebooks. Each shows itself as a cell's last value.

`__init__.pyi` lists them. They load on first use, so that no command waits for a plotting library.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
