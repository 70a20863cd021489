from . import metrics as metrics
from . import report as report
from .core.errors import ReproError as ReproError
from .data.own import own_images as own_images
from .methods.base import Method as Method
from .methods.base import Parent as Parent
from .methods.run import network_state as network_state
from .models import register_model as register_model
from .posterior.dropout import MCDropoutWrapper as MCDropoutWrapper
from .posterior.dropout import UQResult as UQResult
from .runs.results import Results as Results
from .runs.study import Study as Study
from .runs.study import run as run

__version__: str
