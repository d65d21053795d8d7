"""What an exported module holds for the delays of its model."""

from nullcline.models.base import Model
from nullcline.output.export.sources import Parts

_DEAD_TIMES = '''
def dead_times():
    """How late each of the DELAYED acts."""
    return DEAD_TIMES
'''
_HELD = '''
def held(inputs, t):
    """What the equations see: {seen}

    Inputs that are a function of time are asked for earlier times too, even before the start.
    """
    if isinstance(inputs, np.ndarray) and len(inputs) == {count}:
        return inputs
    late = zip(DELAYED, dead_times())
    earlier = [present(inputs, t - delay)[INPUTS.index(name)] for name, delay in late]
    return np.array({values})
'''


def with_dead_times(model: Model, undelayed: Parts, dead_times: str = _DEAD_TIMES) -> Parts:
    """From the parts of its `undelayed` model, and the source of a function that gives them."""
    (constants, functions), count = undelayed, len(model.undelayed.inputs)
    seen, values = "each of the DELAYED inputs, at its earlier time.", "earlier"
    if count > len(model.delayed_inputs):
        seen, values = f"the INPUTS, and then {seen}", "[*present(inputs, t), *earlier]"
    functions = [each.replace("def held(", "def present(") for each in functions]
    delayed = tuple(model.inputs[at] for at in model.delayed_inputs)
    held = _HELD.format(seen=seen, count=count, values=values)
    return constants | {"DELAYED": delayed}, [*functions, dead_times, held]
