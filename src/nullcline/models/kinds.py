"""The class for each `kind` that a model file may name."""

from typing import TypeVar

from nullcline.errors import NullclineError, listed
from nullcline.models.base import Model
from nullcline.models.contractive import ContractiveNetwork
from nullcline.models.custom import CustomField
from nullcline.models.dead_times import DeadTimes
from nullcline.models.diffeomorphic import DiffeomorphicNetwork
from nullcline.models.equations import Equations
from nullcline.models.field import FieldNetwork, SplineField
from nullcline.models.gaussian_process import KernelField, StableKernelField
from nullcline.models.hamiltonian import HamiltonianNetwork
from nullcline.models.lamperti import Conjugated
from nullcline.models.markov import MarkovGrid
from nullcline.models.mixture import GaussianMixture
from nullcline.models.network import FlowMap, Network
from nullcline.models.noisy import Noisy
from nullcline.models.stable import StableNetwork

Kind = TypeVar("Kind", bound=type[Model])
_CLASSES: dict[str, type[Model]] = {}


def register(model: Kind) -> Kind:
    """Let files of this class's `kind` be opened. Returns the class, to serve as a decorator."""
    _CLASSES[model.kind] = model
    return model


def model_class(kind: str) -> type[Model]:
    """The class that is registered under this kind."""
    if kind not in _CLASSES:
        raise NullclineError(
            f"The model is of the kind {kind!r:.40}, and the known kinds are {listed(_CLASSES)}. "
            "Import the package that defines it, or upgrade nullcline."
        )
    return _CLASSES[kind]


register(ContractiveNetwork)
register(CustomField)
register(DiffeomorphicNetwork)
register(DeadTimes)
register(Equations)
register(FieldNetwork)
register(SplineField)
register(FlowMap)
register(HamiltonianNetwork)
register(KernelField)
register(MarkovGrid)
register(GaussianMixture)
register(Network)
register(Noisy)
register(Conjugated)
register(StableKernelField)
register(StableNetwork)
