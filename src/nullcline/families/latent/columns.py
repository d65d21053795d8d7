"""An autoencoder turns a wide table into a narrow one, and any learned family does the rest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nullcline import limits
from nullcline.data.dataset import Data
from nullcline.declarations import SERIES
from nullcline.errors import NullclineError, counted
from nullcline.families.auto import Auto
from nullcline.families.latent.wrapper import check_noise
from nullcline.models.likelihood import LIKELIHOODS
from nullcline.pipeline.family import Family, Wrapper
from nullcline.progress import Progress
from nullcline.spec.latents import latent_data, latent_names, telling_rows
from nullcline.spec.options import MOST_LATENTS, Options
from nullcline.spec.request import Request
from nullcline.spec.screening import screen
from nullcline.spec.series import series_tables

if TYPE_CHECKING:
    from nullcline.data.arranging import Arranged
    from nullcline.families.latent.counting import Counter
    from nullcline.shapes import Columns

# With no more columns, `auto` fits them as they are: equations in them say more than latents do.
_NARROW = 24
# Up to this many columns, sparse equations in them are quick enough to try if latents fail.
_MOST_RETRIED = 64
# Latents that are found unasked: one for so many columns, within these limits. A coupled system
# may settle on a surface of more, which takes ten times as long to fit as its columns do.
_COLUMNS_TO_A_LATENT, _FOUND = 10, (4, 8)
# A quarter are held out, and Isomap needs a dozen neighbours for each of the rest.
_LEAST_ROWS = 40


@dataclass(frozen=True)
class WideTable(Wrapper):
    """A family that is to be fitted to the latents of a table; if they are `optional`, only where
    the columns are many and depend on few states."""

    optional: bool = False
    # The number of latents to try, where another number fitted badly.
    retry: int | None = None
    # The columns, once they are known.
    names: tuple[str, ...] = ()

    @classmethod
    def around(cls, family: Family, options: Options) -> Family:
        """The family itself, unless latents are asked for or are left to the model auto."""
        if options.latents:
            return cls(family.in_latents())
        is_open = options.latents is None and isinstance(family, Auto) and _is_plain(options)
        return cls(family, optional=True) if is_open else family

    def read(self, sources: Any, options: Options) -> Request:
        options.check_for(SERIES)
        if not self.optional:
            self._check(options)
        tables = series_tables(sources, options)
        if self.optional and len({name for each in tables for name in each.names}) <= _NARROW:
            return self.inner.read(tables, options)
        names = self.assign_roles(tables, options)[1].outputs
        if self.optional and len(names) <= _NARROW:
            return self.inner.read(tables, options)
        request = Wrapper.read(replace(self, names=names), tables, options)
        if (rows := telling_rows(request.data).sum()) < _LEAST_ROWS:
            if self.optional:
                return self.inner.read(tables, options)
            raise NullclineError(
                f"{tables[0].source} has {rows} measured rows, and latents need {_LEAST_ROWS}."
            )
        count = self._count(options)
        if (count or 1) >= len(names):
            raise NullclineError(
                f"latents must be fewer than the measured columns, of which {tables[0].source} has "
                f"{len(names)}. For states that no column shows, use hidden."
            )
        if count:
            self._check_count(request, count)
        return request

    def _check_count(self, request: Request, count: int) -> None:
        """A stand-in for the latents shows at once whether the model and the method take them."""
        self.on(request, np.random.default_rng(0).random((len(request.data), count)))

    def _check(self, options: Options) -> None:
        check_noise(options)
        if options.stochastic or getattr(options.method, "stochastic", False):
            raise NullclineError(
                "latents is for systems that no noise drives. Drop stochastic and its methods, or "
                "drop latents and choose some columns with --states."
            )

    @property
    def plain_columns(self) -> tuple[str, ...]:
        """A sensor that clips is one more function of the latents."""
        return self.names

    def most_columns(self, options: Options) -> int:
        return limits.COLUMNS

    def paired(self, arranged: Arranged, options: Options) -> Family:
        return self

    def as_table(self, request: Request, progress: Progress) -> Request:
        from nullcline.families.latent.column_training import ColumnTraining
        from nullcline.families.latent.decoded import encoded_request
        from nullcline.families.latent.polynomial import PolynomialOrNetwork

        options, asked = request.options, self._count(request.options)
        progress("Finding the latents", 0.0)
        data = request.data.blank(~telling_rows(request.data))
        # The rows are held out first, so that the autoencoder never sees them.
        stand_in = latent_data(data, _leading(data, asked or 3))
        family = self.inner if asked is None else self.on(request, stand_in.measured).family
        holdout = family.hold_out(family.usable(stand_in), np.random.default_rng(options.seed))
        held = np.isin(data.rows, holdout.data.rows[holdout.rows])
        training = ColumnTraining(_for_training(data, held))
        counter = training.counter
        most = int(np.clip(len(self.names) // _COLUMNS_TO_A_LATENT, *_FOUND))
        if not self.optional:
            most = min(_FOUND[1], len(self.names) - 1)
        count = asked or counter.count(most)
        if count is None:
            return self._without_latents(request, most)
        progress("Training the autoencoder", 0.1)
        codec, is_closed = training.autoencoder(latent_names(data.roles, count))
        if self.optional and not is_closed and len(self.names) <= _MOST_RETRIED:
            # States are missing from the latents, and the columns themselves may hold them.
            return self.inner.read(request.tables, options)
        own = self
        if is_closed and isinstance(self.inner, Auto) and _is_plain(options):
            own = replace(self, inner=PolynomialOrNetwork())
        found = encoded_request(request, partial(own.on, request), codec, holdout, held)
        return replace(found, fallbacks=tuple(self._fallbacks(request, counter, count, is_closed)))

    def on(self, request: Request, latents: Columns) -> Request:
        """The request for the inner family, with these in place of the columns."""
        assert request.screening is not None
        data = latent_data(request.data, latents)
        # The latents come from no sensor, so only the hold of the inputs is left to decide.
        options = replace(request.options, outliers="keep", sensor="plain")
        arranged = replace(request.screening.arranged, data=data, filled=None, sentinels=())
        self.inner.check_data(data, request.tables[0].source, options)
        screening = screen(arranged, options, (), data.roles.outputs)[0]
        family = self.inner.paired(arranged, options)
        kept = screening if screening.open_hold else None
        return replace(request, family=family, options=options, data=screening.data, screening=kept)

    def _count(self, options: Options) -> int | None:
        return self.retry or (None if options.latents in (None, "auto") else int(options.latents))

    def _without_latents(self, request: Request, most: int) -> Request:
        found = (
            f"The {len(self.names)} columns are no function of {counted(most, 'state')} or fewer."
        )
        if not self.optional:
            raise NullclineError(f"{found} Give latents a number up to {MOST_LATENTS}, or drop it.")
        try:
            return self.inner.read(request.tables, request.options)
        except NullclineError as refusal:
            raise NullclineError(f"{refusal} {found}") from None

    def _fallbacks(
        self, request: Request, counter: Counter, count: int, is_closed: bool
    ) -> Iterator[Request]:
        """A state may show too faintly in the columns to be counted, and yet be needed. And along
        a latent that the data do not need, nothing holds a forecast to them."""
        other = None
        if self.retry:
            return
        if self._count(request.options):
            other = counter.count(count - 1)
        elif count + 1 < len(self.names) and (not is_closed or counter.would_gain(count)):
            other = count + 1
        # A model may take no other number, as a Hamiltonian takes no odd one.
        with suppress(NullclineError):
            if other:
                self._check_count(request, other)
                yield replace(request, family=replace(self, retry=other))
        with suppress(NullclineError):
            if self.optional and len(self.names + request.data.roles.inputs) <= _MOST_RETRIED:
                yield self.inner.read(request.tables, request.options)


def _is_plain(options: Options) -> bool:
    """Whether nothing is asked for that decides the kind of model."""
    is_decided = options.stochastic or options.method or options.hidden
    return LIKELIHOODS[options.noise].additive and not is_decided


def _leading(data: Data, count: int) -> Columns:
    """Rough principal components of each measured row."""
    from nullcline.families.latent.manifold import Principal
    from nullcline.inference.first_nodes import measured_nodes

    values = measured_nodes(data) / data.scales
    principal = Principal.of(values[:: len(values) // 200 + 1])
    found = (values - principal.mean) @ principal.directions[:count].T
    return np.where(data.seen.any(axis=1, keepdims=True), found, np.nan)


def _for_training(data: Data, held: np.ndarray) -> Data:
    """The rows that are not held out; or a refusal of a column that they do not measure."""
    training = data.keep(~held)
    for name in np.array(data.roles.outputs, dtype=object)[~training.seen.any(axis=0)]:
        raise NullclineError(
            f"Column {name!r} is measured in too few rows to be learned from latents and tested. "
            "Leave it out of the states."
        )
    return training
