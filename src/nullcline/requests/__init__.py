"""What the user asked for, checked against the data before any fitting starts."""

from typing import Any

from nullcline.data.frames import is_video
from nullcline.errors import NullclineError
from nullcline.requests.field import FieldRequest, prepare_field
from nullcline.requests.options import ModelChoice, Options
from nullcline.requests.series import Request, prepare
from nullcline.requests.video import VideoRequest, prepare_video

AnyRequest = Request | VideoRequest | FieldRequest


def prepare_any(sources: Any, model: ModelChoice, options: Options) -> AnyRequest:
    if options.stochastic and (options.space is not None or is_video(sources)):
        raise NullclineError("stochastic is for tables of time series, not for fields or video.")
    if options.space is not None:
        return prepare_field(sources, model, options)
    if sources is None:
        raise NullclineError("There is no data. Only a field, with --space, can do without.")
    if is_video(sources):
        return prepare_video(sources, model, options)
    if options.latents is not None:
        raise NullclineError("latents is for video. For a table, use hidden.")
    return prepare(sources, model, options)
