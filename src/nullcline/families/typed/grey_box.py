"""What each `net(...)` in typed equations has learned, and a formula that could stand for it."""

from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.families.sparse import Sparse
from nullcline.families.sparse.formulas import total
from nullcline.families.sparse.terms import Variables, offered_terms
from nullcline.families.typed.stages import EASED, profiled_deviance, tighten
from nullcline.inference.estimate import Estimate
from nullcline.inference.objective import Posterior
from nullcline.inference.shooting import Condensed
from nullcline.language.evaluation import evaluate
from nullcline.language.levels import with_levels
from nullcline.language.printer import show, show_statements, unquoted, with_values
from nullcline.language.resolver import rebuild
from nullcline.language.tree import (
    NET,
    Apply,
    Expression,
    Name,
    rewrite,
)
from nullcline.models.equations import Equations
from nullcline.models.library import Term
from nullcline.pipeline.record import LearnedTerm
from nullcline.shapes import PerRow

# For each net. A longer formula would say no more than the net's picture.
_MOST_TERMS = 4

# A library term in the place of one net: the net's index, and the term.
_Piece = tuple[int, Term]


def net_ranges(estimate: Estimate) -> tuple[LearnedTerm, ...]:
    """Each net with the range of its arguments, and no formula."""
    return tuple(
        LearnedTerm(
            unquoted([show(call)])[0],
            unquoted(map(show, call.arguments)),
            tuple(seen.min(axis=0).tolist()),
            tuple(seen.max(axis=0).tolist()),
        )
        for call, seen in zip(estimate.system.nets, _arguments(estimate), strict=True)
    )


def with_formulas(
    estimate: Estimate, terms: tuple[LearnedTerm, ...], noise: str
) -> tuple[tuple[LearnedTerm, ...], str | None]:
    """If formulas fit as well as the nets: the terms with them, and the refitted equations."""
    search = _FormulaSearch(estimate)
    if (found := search.run(noise)) is None:
        return terms, None
    (pieces, fitted), known = found, estimate.parameters.names
    names = fitted.parameters.names
    values = {
        Name(name): float(f"{value:.6g}")
        for name, value in zip(names, fitted.model.theta, strict=True)
        if name not in known
    }
    terms = tuple(
        replace(term, formula=show(with_values(search.formula(index, pieces), values)))
        for index, term in enumerate(terms)
    )
    statements = [
        each.rewritten(partial(with_values, values=values))
        for each in fitted.system.model_statements
    ]
    lines = zip(names, fitted.model.text(6).splitlines()[len(statements) :], strict=True)
    return terms, "\n".join(
        [show_statements(statements), *(line for n, line in lines if n in known)]
    )


def _arguments(estimate: Estimate) -> list[Variables]:
    nets = estimate.system.nets
    return [estimate.kernel.evaluate(call.arguments, estimate.points) for call in nets]


class _FormulaSearch:
    def __init__(self, estimate: Estimate) -> None:
        self.estimate, self.system = estimate, estimate.system
        self.arguments = _arguments(estimate)
        self.penalties = {
            (index, term): penalty
            for index, seen in enumerate(self.arguments)
            for term, penalty in offered_terms(Sparse(), seen).items()
            if len(term.factors) == 1 or all(function.isdigit() for _, function in term.factors)
        }
        self.pieces = list(self.penalties)

    def run(self, noise: str) -> tuple[list[_Piece], Estimate] | None:
        """Choose pieces with the known parameters free, so that no piece repeats a known term."""
        wide = self._with_formulas(self.pieces, self._imitation())
        names = [name for name in wide.parameters.names if not name.startswith("half ")]
        local = Condensed.at(wide.with_parameters(free=np.isin(wide.parameters.names, names)))
        if not local.finite:
            return None
        posterior = Posterior(Condensed.at(self.estimate))
        each, correlation_time = (
            np.log(posterior.local.observations),
            posterior.local.correlation_time,
        )
        penalties = {self._name(piece): each + own for piece, own in self.penalties.items()}
        regression = local.regression(
            np.array([penalties.get(name, 0.0) for name in names]), correlation_time
        )
        known = [at for at, name in enumerate(names) if name in self.system.parameters]
        offered = [at for at in range(len(names)) if at not in known]
        # A formula fits if it is about as close as the nets, given the freedom that they use.
        allowed = profiled_deviance(self.estimate)
        allowed += correlation_time * (2 * posterior.determined.sum() + 10)
        for subset in regression.search(known, offered, _MOST_TERMS * len(self.arguments))[:3]:
            solved = zip(known + subset, regression.solve(known + subset)[0], strict=True)
            values = {names[at]: value for at, value in solved}
            pieces = [piece for piece in self.pieces if self._name(piece) in values]
            start = self._with_formulas(pieces, values)
            fitted = tighten(start.with_theta(start.parameters.clipped(start.model.theta)), noise)
            if fitted and profiled_deviance(fitted) < allowed:
                return pieces, fitted
        return None

    def formula(self, index: int, pieces: list[_Piece]) -> Expression:
        """The sum of one net's pieces, in its arguments."""
        arguments = list(self.system.nets[index].arguments)
        own = [piece for piece in pieces if piece[0] == index]
        return total(
            [p[1].expression(Name(self._name(p)), arguments, self._half(p)[0]) for p in own]
        )

    def _name(self, piece: _Piece) -> str:
        return f"term {self.pieces.index(piece)}"

    def _half(self, piece: _Piece) -> tuple[Name, float]:
        """The constant in a saturating term, and a first value for it."""
        index, power = piece[1].saturation or (0, 1)
        typical = np.median(np.abs(self.arguments[piece[0]][:, index]))
        return Name(f"half {self.pieces.index(piece)}"), float((typical / 2) ** power)

    def _with_formulas(self, pieces: list[_Piece], values: dict[str, float]) -> Estimate:
        system = self.system
        places = [call.at for call in system.nets]

        def change(part: Expression) -> Expression:
            if isinstance(part, Apply) and part.operation == NET:
                return self.formula(places.index(part.at), pieces)
            return part

        changed_all = partial(rewrite, change=change)
        text = show_statements(each.rewritten(changed_all) for each in system.statements)
        columns = dict(system.observed), system.inputs, system.time_names[-1], system.dose_columns
        changed = rebuild(text, *columns)
        changed = with_levels(changed, dict(system.levels)) if system.levels else changed
        known = dict(zip(system.parameters, self.estimate.model.theta, strict=False))
        known |= {name.name: value for name, value in map(self._half, pieces)} | values
        model = Equations.of(changed, np.array([known[name] for name in changed.parameters]))
        return self.estimate.with_model(model).with_process(level=EASED)

    def _imitation(self) -> dict[str, float]:
        """Coefficients of all the pieces, with which they follow the nets along the data."""
        values: dict[str, float] = {}
        targets = self.estimate.kernel.evaluate(self.system.nets, self.estimate.points)
        for index, (target, seen) in enumerate(zip(targets.T, self.arguments, strict=True)):
            own = [piece for piece in self.pieces if piece[0] == index]
            design = np.column_stack([self._column(piece, seen) for piece in own])
            sizes = np.linalg.norm(design, axis=0) + 1e-300
            solved = np.linalg.lstsq(design / sizes, target, rcond=1e-5)[0] / sizes
            values |= dict(zip(map(self._name, own), solved, strict=True))
        return values

    def _column(self, piece: _Piece, seen: Variables) -> PerRow:
        known = {f"a{at}": column for at, column in enumerate(seen.T)}
        term = piece[1].expression(Name("c"), [*map(Name, known)], Name("K"))
        return evaluate(term, known | {"c": np.ones(len(seen)), "K": self._half(piece)[1]})
