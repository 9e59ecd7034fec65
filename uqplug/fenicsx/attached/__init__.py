"""`attach`: a model from a problem that a script has already set up."""

from uqplug.fenicsx.attached.model import AttachedModel, attach

__all__ = ["AttachedModel", "attach"]
