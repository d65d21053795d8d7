"""What each `net(...)` in typed equations has learned, and a formula that could stand for it."""

from dataclasses import replace

import jax
import numpy as np

from nullcline.choices import Sparse
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.posterior import Posterior
from nullcline.fitting.engine.shooting import Linearization
from nullcline.fitting.engine.tuning import correlation_time
from nullcline.fitting.learned.formulas import total
from nullcline.fitting.learned.terms import offered_terms
from nullcline.fitting.progress import Progress
from nullcline.fitting.typed.stages import deviance, tighten
from nullcline.language.evaluation import evaluate
from nullcline.language.printer import show, show_statements, unquoted, with_values
from nullcline.language.system import rebuild
from nullcline.language.tree import NET, Apply, Equation, Expression, Name, Start, rewrite
from nullcline.models.equations import Equations
from nullcline.models.library import Term
from nullcline.result import LearnedTerm

_MOST_TERMS = 4
# A library term in the place of one net: the net's index, and the term.
_Piece = tuple[int, Term]


def learned_terms(
    estimate: Estimate, progress: Progress
) -> tuple[tuple[LearnedTerm, ...], str | None]:
    """Each net; and, if formulas fit as well as the nets, the equations refitted with them."""
    model = estimate.model
    if not isinstance(model, Equations) or not model.nets:
        return (), None
    progress("Looking for a formula", 0.9)
    search = _FormulaSearch(estimate, model)
    terms = plain_terms(estimate)
    found = search.run()
    if found is None:
        return terms, None
    pieces, fitted = found
    values = {
        Name(n): float(f"{v:.6g}")
        for n, v in zip(fitted.parameter_names, fitted.theta, strict=True)
        if n not in model.parameter_names
    }
    formulas = [
        show(with_values(search.formula(index, pieces), values)) for index in range(len(terms))
    ]
    statements = [
        replace(s, value=with_values(s.value, values))
        for s in fitted.system.statements
        if isinstance(s, Equation | Start)
    ]
    own = fitted.text(6).splitlines()[len(statements) :]
    kept = [
        line
        for line, name in zip(own, fitted.parameter_names, strict=True)
        if name in model.parameter_names
    ]
    text = "\n".join([show_statements(statements), *kept])
    return tuple(replace(term, formula=f) for term, f in zip(terms, formulas, strict=True)), text


def plain_terms(estimate: Estimate) -> tuple[LearnedTerm, ...]:
    """Each net with the range of its arguments, and no formula."""
    model = estimate.model
    return (
        tuple(
            LearnedTerm(
                unquoted([show(call)])[0],
                unquoted(map(show, call.arguments)),
                tuple(seen.min(axis=0).tolist()),
                tuple(seen.max(axis=0).tolist()),
            )
            for call, seen in zip(model.system.nets, _arguments(estimate, model), strict=True)
        )
        if isinstance(model, Equations)
        else ()
    )


def _arguments(estimate: Estimate, model: Equations) -> list[np.ndarray]:
    return [_along(estimate, model, list(call.arguments)) for call in model.system.nets]


def _along(estimate: Estimate, model: Equations, expressions: list[Expression]) -> np.ndarray:
    along = jax.jit(jax.vmap(lambda *at: model.evaluate(expressions, *at)))
    return np.asarray(along(estimate.data.times, estimate.nodes, estimate.data.inputs))


class _FormulaSearch:
    def __init__(self, estimate: Estimate, model: Equations) -> None:
        self.estimate, self.model = estimate, model
        self.arguments = _arguments(estimate, model)
        self.surprises = {
            (index, term): surprise
            for index, seen in enumerate(self.arguments)
            for term, surprise in offered_terms(Sparse(), seen).items()
            if len(term.factors) == 1 or all(function.isdigit() for _, function in term.factors)
        }
        self.pieces = list(self.surprises)

    def _name(self, piece: _Piece) -> str:
        return f"term {self.pieces.index(piece)}"

    def _half(self, piece: _Piece) -> tuple[Name, float]:
        """The constant in a saturating term, and a first value for it."""
        index, power = piece[1].saturation or (0, 1)
        typical = np.median(np.abs(self.arguments[piece[0]][:, index]))
        return Name(f"half {self.pieces.index(piece)}"), float((typical / 2) ** power)

    def formula(self, index: int, pieces: list[_Piece]) -> Expression:
        arguments = list(self.model.system.nets[index].arguments)
        own = [piece for piece in pieces if piece[0] == index]
        return total(
            [p[1].expression(Name(self._name(p)), arguments, self._half(p)[0]) for p in own]
        )

    def _with_formulas(self, pieces: list[_Piece], values: dict[str, float]) -> Estimate:
        system = self.model.system
        places = [call.at for call in system.nets]

        def change(part: Expression) -> Expression:
            is_net = isinstance(part, Apply) and part.operation == NET
            return self.formula(places.index(part.at), pieces) if is_net else part  # type: ignore[union-attr]

        statements = [
            replace(s, value=rewrite(s.value, change)) if isinstance(s, Equation | Start) else s
            for s in system.statements
        ]
        changed = rebuild(
            show_statements(statements), dict(system.observed), system.inputs, system.time_names[-1]
        )
        values = (
            dict(zip(system.parameters, self.model.theta, strict=False))
            | {n.name: v for n, v in map(self._half, pieces)}
            | values
        )
        theta = np.array([values[name] for name in changed.parameters])
        return self.estimate.with_model(Equations.of(changed, theta))

    def _imitation(self) -> dict[str, float]:
        """Coefficients of all the pieces, with which they follow the nets along the data."""
        values: dict[str, float] = {}
        for index, (call, seen) in enumerate(
            zip(self.model.system.nets, self.arguments, strict=True)
        ):
            own = [piece for piece in self.pieces if piece[0] == index]
            names = [Name(f"a{at}") for at in range(seen.shape[1])]
            known = {name.label: column for name, column in zip(names, seen.T, strict=True)} | {
                "c": np.ones(len(seen))
            }
            design = np.column_stack(
                [
                    evaluate(
                        p[1].expression(Name("c"), [*names], Name("K")),
                        known | {"K": self._half(p)[1]},
                    )
                    for p in own
                ]
            )
            sizes = np.linalg.norm(design, axis=0) + 1e-300
            solved = (
                np.linalg.lstsq(
                    design / sizes, _along(self.estimate, self.model, [call])[:, 0], rcond=1e-5
                )[0]
                / sizes
            )
            values |= dict(zip(map(self._name, own), solved, strict=True))
        return values

    def run(self) -> tuple[list[_Piece], Equations] | None:
        """Choose pieces with the known parameters free, so that no piece repeats a known term."""
        wide = self._with_formulas(self.pieces, self._imitation())
        names = [name for name in wide.model.parameter_names if not name.startswith("half ")]
        wide = wide.but(free=np.isin(wide.model.parameter_names, names), looseness=0.03)
        linear = Linearization.at(wide)
        if not linear.finite:
            return None
        posterior = Posterior(Linearization.at(self.estimate))
        count, rows_to_one = posterior.observations, correlation_time(posterior.linear)
        prices = dict.fromkeys(names, 0.0) | {
            self._name(p): np.log(count) + s for p, s in self.surprises.items()
        }
        regression = Posterior(linear).regression(
            np.array([prices[name] for name in names]), rows_to_one
        )
        known = [at for at, name in enumerate(names) if name in self.model.parameter_names]
        offered = [at for at in range(len(names)) if at not in known]
        # A formula fits if it is about as close as the nets, given the freedom that they use.
        allowed = deviance(self.estimate) + rows_to_one * (2 * posterior.determined.sum() + 10)
        for subset in regression.search(known, offered, _MOST_TERMS * len(self.arguments))[:3]:
            values = dict(
                zip(
                    [names[at] for at in known + subset],
                    regression.solve(known + subset)[0],
                    strict=True,
                )
            )
            pieces = [piece for piece in self.pieces if self._name(piece) in values]
            start = self._with_formulas(pieces, values)
            start = start.with_theta(start.model.theta.clip(*start.model.bounds))
            fitted = tighten(start.but(looseness=0.03), self.estimate.noise)
            if fitted and deviance(fitted) < allowed and isinstance(fitted.model, Equations):
                return pieces, fitted.model
        return None
