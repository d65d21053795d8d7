"""From a checked request to a Fit."""

from dataclasses import replace

from nullcline.api.fitted import Fit
from nullcline.fitting.pipeline import fit_request
from nullcline.fitting.progress import Progress, silent
from nullcline.fitting.video import fit_video
from nullcline.numerics import numerics
from nullcline.output.provenance import provenance
from nullcline.requests import AnyRequest
from nullcline.requests.field import FieldRequest
from nullcline.requests.video import VideoRequest


def fit_prepared(request: AnyRequest, command: str, progress: Progress = silent) -> Fit:
    with numerics():
        if isinstance(request, FieldRequest):
            from nullcline.fields.pipeline import fit_field

            record = fit_field(request, progress)
        elif isinstance(request, VideoRequest):
            record = fit_video(request, progress)
        else:
            record = fit_request(request, progress)
    return Fit(replace(record, provenance=provenance(command)))
