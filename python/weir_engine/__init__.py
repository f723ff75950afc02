"""Runs mixture-of-experts models that are larger than memory, and embedding models.

>>> with Model("granite.weir") as model:
...     for piece in model.chat("What is a weir?"):
...         print(piece, end="")
"""

from ._library import WeirError, version
from ._model import Model
from ._reply import Event, Message, Reply, ToolCall, Usage

__version__ = version()
__all__ = ["Event", "Message", "Model", "Reply", "ToolCall", "Usage", "WeirError"]
