import pytest
from pydantic import ValidationError

from regressd.service.inference_protocol.schemas import InferenceRequest
from regressd.service.schemas.fit import PlotRequest
from regressd.service.schemas.results import FitResult


@pytest.mark.parametrize(
    ("schema", "fields"),
    [
        (PlotRequest, {"vary": {"x": ["a"] * 100}}),
        (InferenceRequest, {"inputs": [1] * 100, "outputs": [1] * 100}),
        (FitResult, {"coefficients": [1] * 100, "groups": [1] * 100}),
    ],
)
def test_a_long_faulty_list_is_refused_at_its_first_item(schema, fields):
    with pytest.raises(ValidationError) as caught:
        schema.model_validate(fields)
    assert caught.value.error_count() < 10
