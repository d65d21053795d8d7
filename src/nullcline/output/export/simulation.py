"""The source of an exported `simulate`, which follows the same rules as `backends/jumps.py`."""

from nullcline.language.system import System

KINDS_OF_EVENT = """
# Each dose, with the columns that it needs; each event at stated times; and each `when`.
"""
_SIMULATE = '''
def simulate(start, times, inputs=(), doses=None, method=METHOD):
    """A dict of arrays: "t", the STATES and the OUTPUTS, after any events at each of the `times`.

    `start` is a list of the STATES, or a dict of those whose start is not stated. `doses` is one
    subject's table, as a DataFrame or a dict of columns. `method` is one of solve_ivp's.
    """
    from scipy import integrate

    times = np.asarray(times, float)
    if not (len(times) and np.isfinite(times).all() and (np.diff(times) >= 0).all()):
        raise ValueError("The times must rise, with none blank.")
    begin, state = first_state(start, times[0], inputs)
    with np.errstate(all="ignore"):
        run = {run}(begin, times[-1], state, inputs, getattr(integrate, method))
        agenda, states = sorted(planned(run, doses), key=lambda entry: entry[:2])[::-1], []
        for time in times:
            while agenda and agenda[-1][0] <= time:
                run.apply(*agenda.pop())
            run.advance(time)
            states.append(run.state)
        columns = {columns}
    values = np.column_stack([times, states, columns])
    return dict(zip(("t", *STATES, *OUTPUTS), values.T))


def first_state(start, t, inputs):
    """The time and the state from which a run sets out."""
    if not hasattr(start, "keys"):
        start = dict(zip(STATES, start, strict=True))
    if not len(start):
        t = min([t, *(time for _, time in STARTS if time is not None)])
    stated = zip(STARTS, starts(t, held(inputs, t)))
    values = {{name: value for (name, time), value in stated if time in (None, t)}} | dict(start)
    if set(values) != set(STATES):
        raise ValueError(f"The start must give the states {{STATES}}, not {{tuple(values)}}.")
    return t, np.array([values[name] for name in STATES], float)
'''
_COLUMNS = "[observe(*each, inputs) for each in zip(times, states)]"
_COLUMNS_WITH_INCREASES = (
    "[observe(*each, inputs, before) for each, before in\n"
    "                   zip(zip(times, states), [None, *zip(times, states)])]"
)
_CHANGE = '''
class Change:
    """An amount that is added to one state: at once, or at a rate, or over a duration."""

    def __init__(self, state, amount, rate=0.0, duration=0.0, lag=0.0):
        self.state, self.amount, self.lag = state, amount, np.maximum(lag, 0)
        self.duration = abs(amount) / rate if rate > 0 else np.maximum(duration, 0)
'''
_PLANNED = '''
def planned(run, doses):
    """For each timed event: its time, its order, and a function that gives its changes then."""
    given = held(run.inputs, run.t)
    for event, times in STATED:
        for time in times(run.t, given):
            yield from entries(run, event, time, -1, given)
'''
_NOTHING_PLANNED = '''
def planned(run, doses):
    """No event has a time of its own."""
    yield from ()
'''
_ENTRIES = '''
def entries(run, event, time, order, given, dose=None):
    """Those of `planned` for one event. Any with a lag come before the rows of their time."""
    delayed = {}
    for at, change in enumerate(event(time, run.state, given, dose)):
        begin, place = time + change.lag, -1 if change.lag else order
        if np.isnan(begin + change.duration):
            raise ValueError("The time of an event is undefined.")
        if change.duration:
            rate = change.amount / change.duration
            run.infusions.append((begin, begin + change.duration, change.state, rate))
            yield from ((each, -1, list) for each in (begin, begin + change.duration))
        elif begin >= run.t:
            delayed.setdefault((begin, place), []).append(at)
    for (begin, place), chosen in delayed.items():

        def changes(chosen=chosen):
            t, inputs = (time, given) if dose else (run.t, held(run.inputs, run.t))
            return [event(t, run.state, inputs, dose)[at] for at in chosen]

        yield begin, place, changes
'''
_PLANNED_DOSES = """\
    for order, (time, cells) in enumerate(dose_rows(doses)):
        if time < run.t:
            raise ValueError(f"The dose at {time:g} comes before the start, at {run.t:g}.")
        given = held(run.inputs, time)
        dose = dict.fromkeys(DOSE_COLUMNS, 0.0) | dict(zip(INPUTS, given)) | cells
        for event, needed in DOSES:
            if all(name in cells for name in needed):
                yield from entries(run, event, time, order, given, dose)
"""
_NO_DOSES = """\
    if doses is not None:
        raise ValueError("These equations take no doses from a table.")
"""
_DOSE_ROWS = '''
def dose_rows(doses):
    """The time and the filled cells of each row that may be a dose, and of its ADDL repeats."""
    if doses is None:
        return []
    names, found = list(doses), []
    known = [n for n in DOSE_COLUMNS if n in names or TEXTS.get(n, [None])[0] in names]
    clock = next((name for name in TIME_COLUMNS if name in names), None)
    if clock is None or not any(set(needed) <= set(known) for _, needed in DOSES):
        raise ValueError(f"The doses need the columns {(TIME_COLUMNS[0], *DOSES[0][1])}.")
    columns = np.broadcast_arrays(*(np.array(doses[name], object, ndmin=1) for name in names))
    rows = [dict(zip(names, cells)) for cells in zip(*columns)]
    several = any(len({row[n] for row in rows}) > 1 for n in SUBJECT_COLUMNS if n in names)
    if several or not (np.diff([-np.inf, *(cell(r, clock) for r in rows)]) >= 0).all():
        raise ValueError("The doses must be those of one subject, and their times must rise.")
    for row in rows:
        more, gap, steady, kind, rate = (
            np.nan_to_num(cell(row, name)) if name in names else 0
            for name in ("ADDL", "II", "SS", "EVID", "RATE")
        )
        if steady or kind > 2 or rate < 0 or (more and not gap > 0):
            raise ValueError("SS, EVID 3 or 4, a negative RATE and ADDL without II are refused.")
        cells = {name: cell(row, name) for name in known if not np.isnan(cell(row, name))}
        if any(cells.values()):
            found += [(cell(row, clock) + gap * count, cells) for count in range(int(more) + 1)]
    return sorted(found, key=lambda each: each[0])
'''
_RUN = '''
class Run:
    """A state that moves on in time."""

    def __init__(self, t, end, state, inputs, solver):
        self.t, self.state, self.inputs, self.solver = np.float64(t), state, inputs, solver
        # Each infusion's beginning, end, state and rate; and the sum of those that are running.
        self.infusions, self.inflow = [], np.zeros(len(state))
        self.span, self.size, self.work = (end - t) or 1.0, np.abs(state), 0

    def rates(self, t, state):
        return rhs(np.float64(t), state, self.inputs) + self.inflow

    def root(self, path, end):
        """The first time up to the end at which the rates switch, or None."""

    def settle(self):
        """Take up what has changed at this time."""
        self.inflow = np.zeros(len(self.state))
        for begin, end, at, rate in self.infusions:
            self.inflow[at] += rate if begin <= self.t < end else 0.0

    def add(self, changes):
        self.state = self.state.copy()
        for change in changes:
            self.state[change.state] += change.amount

    def apply(self, time, order, changes):
        self.advance(time)
        self.add(changes())
        self.settle()

    def count(self):
        self.work += 1
        if self.work > 50_000:
            raise RuntimeError(f"Too many steps at t = {self.t:g}. Try more times, or 'Radau'.")

    def advance(self, end):
        self.work = 0
        while end - self.t > 1e-14 * abs(end):
            self.stretch(end)
            self.settle()
        self.t = max(self.t, np.float64(end))

    def stretch(self, end):
        """Integrate up to the end, or to a root before it."""
        self.size = np.maximum(self.size, np.abs(self.state))
        sizes = np.where(self.size > 0, self.size, 1e-3 * self.size.max() or 1e-6)
        if not np.isfinite([self.state, self.rates(self.t, self.state)]).all():
            raise RuntimeError(f"The solution blows up, or is undefined, at t = {self.t:g}.")
        solver = self.solver(self.rates, self.t, self.state, end, rtol=1e-10, atol=1e-12 * sizes)
        stalls = 0
        while solver.status == "running":
            self.count()
            solver.step()
            stalls = stalls + 1 if solver.t == self.t else 0
            if solver.status == "failed" or stalls > 50 or not np.isfinite(solver.y).all():
                # No step is short enough to pass a jump in an input, while a state is still zero.
                hop = min(1e-12 * max(self.span, abs(self.t)), end - self.t)
                self.t = self.t + hop
                self.state = self.state + hop * self.rates(self.t, self.state)
                return
            path = solver.dense_output()
            if (root := self.root(path, solver.t)) is not None:
                self.t, self.state = np.float64(root), path(root)
                return
            self.t, self.state = np.float64(solver.t), solver.y.copy()
'''
_SWITCHING_RUN = '''
class SwitchingRun(Run):
    """Each comparison is a level, whose side of zero is held until a root. Where both sides lead
    back to zero, the state slides along the level, as it does when friction sticks."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.sides, self.sliding, self.roots = np.zeros(LEVELS), None, []
        self.pace = 1e-7 * self.span
        self.decide()
        self.truths = self.values(self.t, self.state, self.sides)[2]

    def values(self, t, state, sides):
        t = np.float64(t)
        rates, levels, conditions = switched(t, state, held(self.inputs, t), sides)
        return rates + self.inflow, levels, conditions != 0

    def rises(self, t, state, sides):
        """The rates, and how fast the levels change under them."""
        (rates, levels, _), h = self.values(t, state, sides), 1e-7 * self.span
        near, far = (self.values(t + k * h, state + k * h * rates, sides)[1] for k in (1, 2))
        return rates, (4 * (near - levels) - (far - levels)) / (2 * h)

    def either_side(self, t, state, at):
        """The rates below and above one level, each followed by how fast that level changes."""
        for side in (-1, 1):
            rates, rises = self.rises(t, state, np.where(np.arange(LEVELS) == at, side, self.sides))
            yield from (rates, rises[at])

    def rates(self, t, state):
        if self.sliding is None:
            return self.values(t, state, self.sides)[0]
        low, below, high, above = self.either_side(t, state, self.sliding)
        mixed = (below * high - above * low) / (below - above) if below != above else low
        return np.where(abs(mixed) < 1e-14 * abs(high - low), 0.0, mixed)

    def decide(self):
        """A level at zero takes the side that it moves to."""
        for _ in range(DEPTH + 1):
            levels, self.sliding = self.values(self.t, self.state, self.sides)[1], None
            sides, rises = np.sign(levels), self.rises(self.t, self.state, self.sides)[1]
            for at, level in enumerate(levels):
                below = above = rises[at]
                if at in SLIDING:
                    _, below, _, above = self.either_side(self.t, self.state, at)
                if abs(level) <= 1e-9 * self.span * max(abs(below), abs(above)):
                    sides[at] = int(above > 0) - int(below < 0) or sides[at]
                    if above <= 0 <= below and above < below:
                        sides[at], self.sliding = 0, at
            self.sides = sides

    def settle(self):
        """With each `when` whose condition has turned true, and any that those set off."""
        super().settle()
        for _ in range(len(WHEN) + 1):
            self.decide()
            before, self.truths = self.truths, self.values(self.t, self.state, self.sides)[2]
            if not (fired := self.truths & ~before).any():
                return
            for at in np.flatnonzero(fired):
                self.add(WHEN[at](self.t, self.state, held(self.inputs, self.t)))
        raise RuntimeError(f"Events set each other off without end at t = {self.t:g}.")

    def watched(self, t, state):
        """Numbers that turn positive when a side, or the condition of a `when`, changes."""
        _, levels, truths = self.values(t, state, self.sides)
        found = np.where(self.sides == 0, np.abs(levels), -self.sides * levels)
        if self.sliding is not None:
            _, below, _, above = self.either_side(t, state, self.sliding)
            found[self.sliding] = max(above, -below)
        return np.append(found, 1.0 if (truths != self.truths).any() else -1.0)

    def root(self, path, end):
        """The path is read in steps over which the levels are too straight to hide two roots."""
        t, first = self.t, self.watched(self.t, self.state)
        # Rounding may have left a level just beyond zero.
        height = np.maximum(first, 0)
        while t < end:
            self.count()
            ahead = min(max(t + self.pace, np.nextafter(t, end)), end)
            middle, last = (self.watched(at, path(at)) for at in ((t + ahead) / 2, ahead))
            room = 0.1 * np.abs([first, middle, last]).min(axis=0) + 1e-13 * self.size.max()
            if ahead - t > 1e-7 * self.span and (abs(first - 2 * middle + last) > room).any():
                self.pace = (ahead - t) / 2
            elif (middle > height).any():
                return self.bisected(path, t, (t + ahead) / 2, height)
            elif (last > height).any():
                return self.bisected(path, t, ahead, height)
            else:
                self.pace, t, first = max(self.pace, 2 * (ahead - t)), ahead, last

    def bisected(self, path, low, high, height):
        while high - low > 1e-17 * self.span and low < (middle := (low + high) / 2) < high:
            passed = (self.watched(middle, path(middle)) > height).any()
            low, high = (low, middle) if passed else (middle, high)
        self.roots = [*self.roots[-8 - LEVELS :], high]
        if len(self.roots) > 8 + LEVELS and high - self.roots[0] < 1e-6 * self.span:
            raise RuntimeError(f"Events follow one another without end at t = {high:g}.")
        return high
'''


def functions(system: System, has_roots: bool) -> list[str]:
    """`simulate`, and as much as it needs for these equations."""
    simulate = _SIMULATE.format(
        run="SwitchingRun" if has_roots else "Run",
        columns=_COLUMNS_WITH_INCREASES if system.increases else _COLUMNS,
    )
    is_timed = any(each.condition is None for each in system.events)
    planned = _PLANNED if is_timed else _NOTHING_PLANNED
    parts = [
        (simulate, True),
        (_CHANGE, system.events),
        (planned + (_PLANNED_DOSES if system.dose_columns else _NO_DOSES), True),
        (_ENTRIES, is_timed),
        (_DOSE_ROWS, system.dose_columns),
        (_RUN, True),
        (_SWITCHING_RUN, has_roots),
    ]
    return [source for source, is_needed in parts if is_needed]
